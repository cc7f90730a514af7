"""Operations with their derivative rules, and composites of them. They check no arguments."""
