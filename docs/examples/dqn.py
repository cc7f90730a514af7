"""Balance CartPole with double deep Q-learning (van Hasselt, Guez and Silver, 2016).

A full run scores 500 of a possible 500, as the mean of 100 new episodes. Random pushes score 24.
"""

import copy
from itertools import islice
from typing import Final

import numpy as np
from cartpole import Policy, State, Step, Steps, chosen, mean_return, play
from tqdm import trange

import dfpy as df
from dfpy import nn, optim
from dfpy.optim import schedules

DISCOUNT: Final = 0.99
STEPS: Final = 256  # that are played in a round
UPDATES: Final = 128  # that follow them


def train(rounds: int = 200, seed: int = 0) -> Policy:
    df.seed(seed)
    rng = np.random.default_rng(seed)
    q = nn.Sequential(
        nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2)
    )
    target = copy.copy(q).freeze()  # what a frozen model computes needs no detach()
    opt = optim.Adam(q, lr=schedules.linear(2e-3, rounds * UPDATES))
    exploration = schedules.linear(1.0, rounds * UPDATES // 5, end=0.05)

    def best(state: State) -> int:
        return q(state).argmax().item()

    def explore(state: State) -> int:
        return int(rng.integers(2)) if rng.random() < exploration(opt.steps) else best(state)

    game = play(explore, seed)
    memory: list[Step] = []
    for _ in trange(rounds, unit=" rounds"):
        memory += islice(game, STEPS)
        target.load_state_dict(q.state_dict())
        for picks in rng.integers(len(memory), size=(UPDATES, 64)).tolist():
            steps = Steps([memory[pick] for pick in picks])
            future = chosen(target(steps.next_states), q(steps.next_states).argmax(axis=1))
            wanted = steps.rewards + DISCOUNT * steps.goes_on * future
            loss = nn.huber(chosen(q(steps.states.trace()), steps.actions), wanted)
            opt.update(loss.backward(wrt=q).clip_norm(10))
    return best


if __name__ == "__main__":
    print(f"mean return: {mean_return(train(), episodes=100):.1f}")
