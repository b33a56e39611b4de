"""The planners against linear programs, brute force and hand-worked cases."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linprog

from jaxbandits import mdp
from jaxbandits.mdp import bellman


def random_model(seed, states=5, actions=3, concentration=0.3):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(states, concentration), (states, actions))
    return transitions, rng.normal(size=(states, actions))


def flow(transitions, discount):
    """The matrix of v(s) - discount P v, with a row for each pair."""
    states, actions, _ = transitions.shape
    return np.repeat(np.eye(states), actions, 0) - discount * transitions.reshape(-1, states)


def lp_values(transitions, rewards, discount):
    costs = np.ones(len(rewards))
    return linprog(costs, -flow(transitions, discount), -rewards.ravel(), bounds=(None, None)).x


def lp_gain(transitions, rewards):
    """The best reward of any stationary distribution over pairs."""
    balance = np.vstack([flow(transitions, 1).T, np.ones(rewards.size)])
    return -linprog(-rewards.ravel(), A_eq=balance, b_eq=np.eye(len(balance))[-1]).fun


def lp_optimistic_row(row, radius, values):
    """The distribution within `radius` of `row` that has the highest expectation."""
    size, eye = len(row), np.eye(len(row))
    limits = np.block([[eye, -eye], [-eye, -eye], [np.zeros(size), np.ones(size)]])
    total = [np.r_[np.ones(size), np.zeros(size)]]
    return linprog(np.r_[-values, 0 * values], limits, np.r_[row, -row, radius], total, [1]).x[
        :size
    ]


@pytest.mark.parametrize("seed", range(3))
def test_backward_induction_finds_the_best_of_all_policies(seed):
    transitions, rewards = random_model(seed, states=3, actions=2)
    best, states = np.full(3, -np.inf), np.arange(3)
    for policy in itertools.product(range(2), repeat=9):
        values = np.zeros(3)
        for actions in np.reshape(policy, (3, 3)):
            values = rewards[states, actions] + transitions[states, actions] @ values
        best = np.maximum(best, values)
    plan = mdp.backward_induction(transitions, rewards, 3)
    np.testing.assert_allclose(plan.values[0], best)
    np.testing.assert_allclose(plan.action_values[-1], rewards)


@pytest.mark.parametrize("planner", [mdp.value_iteration, mdp.policy_iteration])
@pytest.mark.parametrize(("seed", "discount"), [(0, 0.0), (1, 0.5), (2, 0.95), (3, 0.9999)])
def test_discounted_planners_solve_the_linear_program(planner, seed, discount):
    # The solver drops coefficients below 1e-9, which matter at a discount near 1.
    transitions, rewards = random_model(seed, concentration=1)
    plan = planner(transitions, rewards, discount)
    values = lp_values(transitions, rewards, discount)
    expected = rewards + discount * transitions @ values
    np.testing.assert_allclose(plan.action_values, expected, rtol=1e-7, atol=1e-8)
    assert plan.policy.tolist() == expected.argmax(1).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_average_reward_iteration_solves_the_linear_program(seed):
    transitions, rewards = random_model(seed)
    plan = mdp.average_reward_iteration(transitions, rewards)
    assert plan.gain == pytest.approx(lp_gain(transitions, rewards), abs=1e-7)
    residual = rewards + transitions @ plan.values - plan.gain - plan.action_values
    assert abs(residual).max() < 1e-8


def test_a_periodic_chain_converges():
    cycle = np.roll(np.eye(3), 1, 1)[:, None]
    plan = mdp.average_reward_iteration(cycle, [[3], [0], [0]])
    assert plan.gain == pytest.approx(1)
    np.testing.assert_allclose(plan.values, [0, -2, -1], atol=1e-8)


def test_a_gain_that_depends_on_the_start_is_refused_or_nan():
    traps, rewards = np.eye(2)[:, None], np.array([[0.0], [1.0]])
    with pytest.raises(ValueError, match="depends on the starting state"):
        mdp.average_reward_iteration(traps, rewards)
    assert np.isnan(jax.jit(mdp.average_reward_iteration)(traps, rewards).gain)


@pytest.mark.parametrize("values", [[0.3, -1, 2, 0.1, 0.7], [1, 0, 1, 0, 0.5], [2, 2, 2, 2, 2]])
def test_the_optimistic_expectation_solves_the_linear_program(values):
    transitions, values = random_model(4, actions=1)[0], np.array(values, float)
    radii = np.array([0, 0.1, 0.7, 2, 30])
    rows = [lp_optimistic_row(p[0], d, values) for p, d in zip(transitions, radii, strict=True)]
    found = bellman.optimistic_expectation(transitions, radii[:, None], values)
    np.testing.assert_allclose(found[:, 0], rows @ values, atol=1e-9)


def test_extended_value_iteration_finds_the_best_nearby_mdp():
    transitions, rewards = random_model(5, states=3, actions=2)
    radii = np.random.default_rng(0).uniform(0, 0.8, (3, 2))
    # The best row is a corner of its set, and each order of the states picks out one corner.
    orders = np.array(list(itertools.permutations([0.0, 1.0, 2.0])))
    corners = [
        [lp_optimistic_row(transitions[s, a], radii[s, a], v) for a in range(2) for v in orders]
        for s in range(3)
    ]
    expected = lp_gain(np.array(corners), np.repeat(rewards + 0.25, len(orders), 1))
    plan = mdp.extended_value_iteration(transitions, rewards, radii, 0.25)
    assert plan.gain == pytest.approx(expected, abs=1e-7)


def test_planners_run_under_jit_and_vmap():
    def plans(transitions, rewards):
        return [
            mdp.backward_induction(transitions, rewards, 4),
            mdp.value_iteration(transitions, rewards, 0.9),
            mdp.policy_iteration(transitions, rewards, 0.9),
            mdp.average_reward_iteration(transitions, rewards),
            mdp.extended_value_iteration(transitions, rewards, 0.2),
        ]

    models = [random_model(seed) for seed in range(2)]
    batched = jax.jit(jax.vmap(plans))(*map(jnp.array, zip(*models, strict=True)))
    for number, model in enumerate(models):
        pairs = zip(jax.tree.leaves(batched), jax.tree.leaves(plans(*model)), strict=True)
        for ours, exact in pairs:
            np.testing.assert_allclose(ours[number], exact, atol=3e-4)


def test_a_large_batch_that_shares_its_transitions():
    # JAX 0.10.2 gets most of these wrong if an expectation is written as a product and a sum.
    transitions = random_model(0, states=30)[0]
    rewards = np.random.default_rng(0).normal(size=(3000, 30, 3))
    found = jax.jit(jax.vmap(lambda r: mdp.backward_induction(transitions, r, 2).action_values[0]))
    expected = rewards + np.einsum("san,bn->bsa", transitions, rewards.max(-1))
    np.testing.assert_allclose(found(rewards), expected, atol=1e-5)


def test_rewards_may_depend_on_the_next_state():
    plan = mdp.backward_induction([[[0.25, 0.75]], [[0, 1]]], [[[4, 8]], [[100, 1]]], 1)
    assert plan.values.tolist() == [[7, 1]]


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda p, r: mdp.value_iteration(p, r, 1.0), "discount=1.0"),
        (lambda p, r: mdp.policy_iteration(p, r, -0.1), "discount=-0.1"),
        (lambda p, r: mdp.backward_induction(p, r, 0), "steps=0"),
        (lambda p, r: mdp.backward_induction(p, r, 2**31 - 1), "plan for fewer"),
        (lambda p, r: mdp.backward_induction(2 * p, r, 1), "sum to 1"),
        (lambda p, r: mdp.backward_induction(p.transpose(1, 0, 2), r, 1), "transitions has shape"),
        (lambda p, r: mdp.backward_induction(p, r.T, 1), "rewards has shape"),
        (lambda p, r: mdp.backward_induction(p, r * np.nan, 1), "finite"),
        (lambda p, r: mdp.extended_value_iteration(p, r, -1), "transition_radius"),
    ],
)
def test_bad_input_is_refused(call, complaint):
    with pytest.raises(ValueError, match=complaint):
        call(*random_model(0))
