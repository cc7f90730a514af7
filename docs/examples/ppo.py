"""Balance CartPole with proximal policy optimisation (Schulman and others, 2017).

A full run scores 500 of a possible 500, as the mean of 100 new episodes. Random pushes score 24.
"""

from itertools import islice
from typing import Final

import numpy as np
from cartpole import Policy, State, Steps, chosen, mean_return, play
from tqdm import trange

import dfpy as df
from dfpy import data, nn, optim
from dfpy.optim import schedules

DISCOUNT: Final = 0.98
SMOOTHING: Final = 0.8  # generalised advantage estimation's λ
CLIP: Final = 0.2
STEPS: Final = 1024  # that are played in a round
EPOCHS: Final = 10  # over those steps
BATCH: Final = 128


def train(rounds: int = 60, seed: int = 0) -> Policy:
    df.seed(seed)
    rng = np.random.default_rng(seed)
    actor = nn.Sequential(
        nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 2), nn.LogSoftmax()
    )
    critic = nn.Sequential(
        nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1)
    )
    opt = optim.Adam([actor, critic], lr=schedules.linear(2e-3, rounds * EPOCHS * STEPS // BATCH))

    def sample(state: State) -> int:
        return int(rng.random() < actor(state)[1].exp().item())

    game = play(sample, seed)
    for _ in trange(rounds, unit=" rounds"):
        played = list(islice(game, STEPS))
        steps = Steps(played)
        values, next_values = critic(steps.states)[:, 0], critic(steps.next_states)[:, 0]
        advantages = np.array(steps.rewards + DISCOUNT * steps.goes_on * next_values - values)
        for t in reversed(range(STEPS - 1)):
            if not played[t].is_last:
                advantages[t] += DISCOUNT * SMOOTHING * advantages[t + 1]

        batches = data.Batches(
            data.column(steps.states, 4),
            data.column(steps.actions, dtype=df.I64),
            data.column(chosen(actor(steps.states), steps.actions)),
            data.column(advantages),
            data.column(advantages + values.numpy()),
            batch_size=BATCH,
        )
        for _ in range(EPOCHS):
            for states, actions, old_log_p, advantage, returns in batches:
                advantage = advantage.normalize()
                ratio = (chosen(actor(states.trace()), actions) - old_log_p).exp()
                clipped = ratio.fork().clamp(1 - CLIP, 1 + CLIP) * advantage
                gain = df.minimum(ratio * advantage, clipped.ref).mean()
                error = nn.huber(critic(states.trace(on=gain))[:, 0], returns)
                opt.update((error - gain.ref).backward(wrt=[actor, critic]).clip_norm(0.5))
    return lambda state: actor(state).argmax().item()


if __name__ == "__main__":
    print(f"mean return: {mean_return(train(), episodes=100):.1f}")
