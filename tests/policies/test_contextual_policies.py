"""Contextual policies, against plain NumPy versions of their papers' formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy import optimize, special, stats

import jaxbandits as jb
from jaxbandits import envs, policies
from support import assert_mean, assert_rate, assert_same_mean, random_argmax, shared_data

slow = pytest.mark.slow
ARMS, DIM, HORIZON = 3, 5, 40
STREAM = jb.Rng.from_key(jax.random.key(0))


def numpy_regrets(scores, shared, noise, ridge, delay=0, trials=1500):
    """Play the best of `scores(x, theta, A^-1, counts, squares, rng)`; each has an arm axis."""
    rng, rows, models = np.random.default_rng(1), np.arange(trials), 1 if shared else ARMS
    truth = rng.normal(size=(trials, models, DIM))
    precision = np.tile(ridge * np.eye(DIM), (trials, models, 1, 1))
    b, (counts, energy) = np.zeros_like(truth), np.zeros((2, trials, models))
    regret, waiting = np.zeros(trials), []
    for _ in range(HORIZON):
        x = rng.normal(size=(trials, ARMS if shared else 1, DIM)) / np.sqrt(DIM)
        x = np.broadcast_to(x, (trials, ARMS, DIM))
        inverse = np.linalg.inv(precision)
        theta = (inverse @ b[..., None])[..., 0]
        squares = energy - (theta * b).sum(2)
        action = random_argmax(scores(x, theta, inverse, counts, squares, rng), rng)
        means = (truth * x).sum(2)
        regret += means.max(1) - means[rows, action]
        reward = rng.normal(means[rows, action], noise)
        waiting.append(((rows, action % models), x[rows, action], reward))
        if len(waiting) > delay:
            place, seen, reward = waiting.pop(0)
            precision[place] += seen[:, :, None] * seen[:, None]
            b[place] += reward[:, None] * seen
            counts[place] += 1
            energy[place] += reward**2
    return regret


def ucb(alpha):
    def scores(x, theta, inverse, counts, squares, rng):
        variances = ((inverse @ x[..., None])[..., 0] * x).sum(2)
        return (theta * x).sum(2) + alpha * np.sqrt(variances)

    return scores


def greedy(epsilon):
    def scores(x, theta, inverse, counts, squares, rng):
        return np.where(rng.uniform(size=(len(x), 1)) < epsilon, 0, (theta * x).sum(2))

    return scores


def thompson(std, count=None):
    def scores(x, theta, inverse, counts, squares, rng):
        noise = (np.linalg.cholesky(inverse) @ rng.normal(size=(*theta.shape, 1)))[..., 0]
        if count is None:
            return ((theta + std * noise) * x).sum(2)
        variance = (count * std**2 + squares) / rng.chisquare(count + counts)
        return ((theta + np.sqrt(variance)[..., None] * noise) * x).sum(2)

    return scores


def case(policy, scores, *, shared=False, noise=1.0, ridge=1.0, delay=0, marks=()):
    return pytest.param(policy, scores, shared, noise, ridge, delay, marks=marks, id=repr(policy))


@pytest.mark.parametrize(
    ("policy", "scores", "shared", "noise", "ridge", "delay"),
    [
        case(policies.LinUCB(1, 1), ucb(1)),
        case(policies.LinUCB(4, 0.2), ucb(4), ridge=0.2, marks=slow),
        case(policies.LinUCB(3), ucb(3), shared=True, delay=6),
        case(policies.LinEpsilonGreedy(0.3), greedy(0.3), delay=4, marks=slow),
        case(policies.LinEpsilonGreedy(0), greedy(0), shared=True, marks=slow),
        case(policies.LinTS(ridge=0.09), thompson(0.3), noise=0.3, ridge=0.09),
        case(policies.LinTS(ridge=1, scale=2), thompson(2), shared=True),
        case(policies.LinTS(0.3, 1, learn_noise=True), thompson(0.3, 4), noise=2.0, marks=slow),
        case(
            policies.LinTS(3, 1, learn_noise=True, noise_count=1),
            thompson(3, 1),
            shared=True,
            noise=0.3,
            delay=3,
            marks=slow,
        ),
    ],
)
@pytest.mark.optimised
def test_regret_matches_numpy(policy, scores, shared, noise, ridge, delay):
    env = envs.Linear(DIM, ARMS, noise, shared=shared)
    result = jb.simulate(
        policy, envs.Delayed(env, delay) if delay else env, horizon=HORIZON, trials=8192
    )
    assert_same_mean(result.final_regret, numpy_regrets(scores, shared, noise, ridge, delay))


def taught(policy, env, actions, rewards, contexts):
    """The bound policy, and its state after this feedback."""
    policy, _ = jb.bind(policy, env, 1000)
    rows = jb.Feedback(jnp.asarray(actions), jnp.asarray(rewards, float), jnp.asarray(contexts))

    def learn(state, row):
        return policy.update(state, row[0], STREAM.at(row[1])), None

    return policy, jax.lax.scan(learn, policy.init(STREAM.at(0)), (rows, jnp.arange(len(actions))))[
        0
    ]


def test_learned_noise_draws_from_students_t():
    rewards, draws = np.array([3.0, -1, 4, 2]), 50_000
    env = envs.Linear(weights=[1], features=[[1], [0]], shared=True)
    policy = policies.LinTS(0.5, 2, learn_noise=True, noise_count=3)
    x = jnp.array([[1.0], [0]])
    policy, state = taught(policy, env, [0] * 4, rewards, [x] * 4)
    choose = jax.jit(jax.vmap(lambda t: policy.select(state, x, STREAM.at(t))))
    mean = rewards.sum() / 6
    scale = np.sqrt((3 * 0.25 + rewards @ rewards - 6 * mean**2) / 7 / 6)
    assert_rate(choose(jnp.arange(draws)).mean(), stats.t.cdf(0, 7, mean, scale), draws)


@pytest.mark.parametrize("size", [1, 300])
def test_logistic_belief_is_the_laplace_approximation(size):
    rng = np.random.default_rng(0)
    x, y = size * rng.normal(size=(30, 3)), rng.integers(2, size=30)
    mean, precision = np.zeros(3), 0.5 * np.eye(3)
    for row, reward in zip(x, y, strict=True):

        def slope(w, row=row, reward=reward, mean=mean, precision=precision):
            return precision @ (w - mean) - (reward - special.expit(w @ row)) * row

        mean = optimize.root(slope, np.zeros(3), method="lm", tol=1e-14).x
        p = special.expit(mean @ row)
        precision = precision + p * (1 - p) * np.outer(row, row)
    _, fit = taught(policies.LogisticTS(0.5), envs.Logistic(3, 2), [1] * 30, y, x)
    probe = jnp.asarray(x[0])
    np.testing.assert_allclose(fit.means(probe), [0, mean @ x[0]], rtol=2e-3)
    variances = [2 * x[0] @ x[0], x[0] @ np.linalg.solve(precision, x[0])]
    np.testing.assert_allclose(fit.variances(probe), variances, rtol=2e-3)


def test_logistic_thompson_learns_in_the_engine():
    env = envs.Logistic(weights=[[4, 0], [-4, 0], [0, 4]])
    result = jb.simulate(policies.LogisticTS(), env, horizon=600, trials=128, record=[1, 600])
    assert result.optimal_rate[0] < 0.5
    assert result.optimal_rate[1] > 0.85


OPPOSITES = envs.Contexts([envs.Bernoulli([0.8, 0.3]), envs.Bernoulli([0.3, 0.8])])


def test_per_context_is_a_plain_run_in_each_context():
    result = jb.simulate(policies.PerContext(policies.UCB1()), OPPOSITES, horizon=60, trials=4096)
    plain = jb.simulate(policies.UCB1(), OPPOSITES.envs[0], horizon=60, trials=16_384, seed=1)
    visits = stats.binom.pmf(np.arange(1, 61), 60, 0.5)
    assert_mean(result.final_regret, 2 * visits @ plain.mean_regret.values, 0.03)


class Echo(jb.Policy):
    """Counts feedback, and whether each note came back to the copy that wrote it."""

    def init(self, rng):
        return {"name": rng.uniform(), "seen": 0, "strays": 0}

    def select(self, state, context, rng):
        assert context is None
        return 0

    def note(self, state, context, action):
        return state["name"]

    def update(self, state, feedback, rng):
        stray = feedback.note != state["name"]
        return state | {"seen": state["seen"] + 1, "strays": state["strays"] + stray}


def test_late_feedback_reaches_the_copy_that_earned_it():
    env = envs.Delayed(OPPOSITES, 7)
    state = jb.rollout(policies.PerContext(Echo()), env, jax.random.key(0), horizon=57).policy_state
    assert state["name"][0] != state["name"][1]
    assert state["seen"].sum() == 50
    assert state["strays"].sum() == 0


def test_no_axis_is_mistaken_for_another():
    env = envs.Linear(5, 3)
    swept = jb.simulate(policies.LinUCB(jb.Sweep([0.1, 2])), env, horizon=HORIZON, trials=7)
    alone = jb.simulate(policies.LinUCB(2), env, horizon=HORIZON, trials=300)
    assert swept.final_regret.shape == (2, 7)
    assert swept.pulls.shape == (2, 3)
    np.testing.assert_array_equal(swept.final_regret.sel(alpha=2), alone.final_regret[:7])


FEATURE_POLICIES = [
    policies.LinUCB(),
    policies.LinEpsilonGreedy(0),
    policies.LinTS(learn_noise=True),
    policies.LogisticTS(),
    policies.NeuralEpsilonGreedy(0, hidden=4, batch_size=4, train_every=5, train_steps=2),
    policies.NeuralLinear(hidden=4, batch_size=4, train_every=5, train_steps=2),
]


@pytest.mark.parametrize(
    "policy", [FEATURE_POLICIES[0], *(pytest.param(p, marks=slow) for p in FEATURE_POLICIES[1:])]
)
def test_equal_arms_share_the_pulls_when_feedback_never_comes(policy):
    result = jb.simulate(policy, envs.Delayed(envs.Logistic(3, 2), 30), horizon=20, trials=1024)
    assert_rate(result.pulls[0] / 20, 0.5, 20 * 1024)


@slow
@pytest.mark.parametrize(
    ("policy", "env"),
    [
        *((policy, envs.Logistic(3, 4)) for policy in FEATURE_POLICIES),
        (policies.LinUCB(shared=False, intercept=True), envs.Linear(2, 3, shared=True)),
        (policies.LinTS(), OPPOSITES),
        (FEATURE_POLICIES[-1], envs.Linear(2, 3, shared=True)),
        (policies.PerContext(policies.Thompson()), OPPOSITES),
    ],
    ids=repr,
)
def test_policies_keep_the_protocol(policy, env):
    jb.check_policy(policy, env)


@slow
@pytest.mark.parametrize("policy", [policies.LinTS(learn_noise=True), FEATURE_POLICIES[-1]])
def test_float64_mode_agrees(policy):
    def regrets():
        return jb.simulate(policy, envs.Logistic(3, 4), horizon=40, trials=512).final_regret

    with jax.enable_x64():
        wide = regrets()
    assert_same_mean(wide, regrets())


def test_a_network_descends_the_chosen_arms_squared_error():
    x, rate = np.array([1.0, -2]), 0.05
    policy = policies.NeuralEpsilonGreedy(
        hidden=6, optimizer=optax.sgd(rate), train_every=1, train_steps=2, batch_size=3, memory=1
    )
    # The first reward is the origin and has no error; the second is twice half the reach above it.
    policy, state = taught(policy, envs.Linear(2, 3), [0, 2], [7, 8.5], [x, x])
    x, target = x * np.sqrt(2), 2.0  # the features' deviation is 1 / sqrt(2)
    first = np.array(policy.init(STREAM.at(0)).network.hidden[0].weights, float)
    bias, last, offset = np.zeros(6), np.zeros(6), 0.0
    for _ in range(2):
        hidden = np.maximum(x @ first + bias, 0)
        step = 2 * rate * (target - hidden @ last - offset)
        back = step * last * (hidden > 0)
        first, bias = first + np.outer(x, back), bias + back
        last, offset = last + step * hidden, offset + step
    expected = [0, 0, np.maximum(x @ first + bias, 0) @ last + offset]
    np.testing.assert_allclose(state.network.predict(jnp.asarray(x)), expected, rtol=1e-5)


def test_neural_linear_refits_its_memory_in_the_new_representation():
    rng = np.random.default_rng(0)
    x, y, actions = rng.normal(size=(23, 2)), rng.normal(size=23), rng.integers(2, size=23)
    policy = policies.NeuralLinear(policies.LinUCB(1, 1), hidden=5, train_every=10, memory=16)
    policy, state = taught(policy, envs.Linear(2, 2), actions, y, x)
    x = x * np.sqrt(2)  # as it is standardised
    z = np.asarray(state.learner.network.represent(jnp.asarray(x)), float)
    assert not np.allclose(z, policy.init(STREAM.at(0)).learner.network.represent(jnp.asarray(x)))
    for arm in range(2):
        kept = (actions == arm) & (np.arange(23) >= 4)  # 16 at the last training, and 3 since
        theta = np.linalg.solve(np.eye(5) + z[kept].T @ z[kept], z[kept].T @ y[kept])
        assert state.head.means(jnp.asarray(z[0]))[arm] == pytest.approx(theta @ z[0], abs=1e-4)


@slow
def test_networks_learn_what_no_line_can():
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    env = envs.Delayed(envs.Classification(x, x[:, 0] * x[:, 1] > 0), 5)
    rivals = {
        "linear": policies.LinTS(intercept=True),
        "greedy": policies.NeuralEpsilonGreedy(0.05, hidden=16),
        "thompson": policies.NeuralLinear(hidden=16),
    }
    both = jb.compare(rivals, env, horizon=1000, trials=64, record=[800, 1000])
    mistakes = {name: np.diff(both[name].mean_regret).item() / 200 for name in rivals}
    assert mistakes["linear"] > 0.35
    assert max(mistakes["greedy"], mistakes["thompson"]) < 0.1


@slow
def test_linear_thompson_learns_the_mushrooms():
    table = pd.read_csv(shared_data("mushroom.csv"))
    rewards = [[[0, 0], [5, 5]], [[0, 0], [5, -35]]]
    env = envs.Classification(pd.get_dummies(table.iloc[:, 1:]), table.iloc[:, 0], rewards)
    both = jb.compare(
        {"ts": policies.LinTS(), "even": policies.Uniform()}, env, horizon=5000, trials=64
    )
    assert_mean(both["even"].final_regret / 5000, (4208 * 5 + 3916 * 15) / 8124 / 2)
    assert both["ts"].final_regret.mean() < 0.3 * both["even"].final_regret.mean()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: policies.LinUCB(ridge=0), "ridge=0"),
        (lambda: policies.LinUCB(ridge=jb.Sweep([1, 0])), "ridge=0"),
        (lambda: policies.LinTS(1, ridge=jb.Sweep([1, 0])), "ridge=0"),
        (lambda: policies.LinUCB(-1), "alpha=-1"),
        (lambda: policies.LinUCB(shared=True), "features for each arm"),
        (lambda: policies.LinUCB(intercept="no"), "True or False"),
        (lambda: policies.LinEpsilonGreedy(2), "epsilon=2"),
        (lambda: policies.LinTS(ridge=1), "give a positive noise_std"),
        (lambda: policies.LinTS(1, noise_count=3), "learn_noise=True"),
        (lambda: policies.LogisticTS(), "bounded rewards"),
        (lambda: policies.PerContext(policies.UCB1()), "finite set of contexts"),
        (lambda: policies.PerContext(policies.UCB1), "is not a policy"),
        (lambda: policies.NeuralLinear(hidden=[]), "layer sizes"),
        (lambda: policies.NeuralLinear(policies.UCB1()), "not a linear policy"),
        (lambda: policies.NeuralEpsilonGreedy(train_every=0), "train_every=0"),
        (lambda: policies.NeuralEpsilonGreedy(optimizer=optax.adam), "not an optax"),
        (lambda: policies.NeuralLinear(optimizer=optax.sgd(1), learning_rate=1), "your own"),
    ],
)
def test_undefined_settings_are_refused_before_compiling(build, message, compilations):
    with pytest.raises(ValueError, match=message):
        jb.simulate(build(), envs.Linear(2, 2, noise_std=0), horizon=5, trials=2)
    assert compilations() == 0


@pytest.mark.parametrize("policy", FEATURE_POLICIES)
def test_feature_policies_need_a_context(policy):
    with pytest.raises(ValueError, match="needs a context"):
        jb.simulate(policy, envs.Bernoulli([0.1, 0.9]), horizon=5, trials=2)
