"""The scorer once more, slowly: one row of one device, in plain numpy.

Each head is solved as the ridge regression that it is, with none of the kernels' shortcuts.
"""

import numpy as np

from edgead.data.results import CALIBRATING, CLEAR_AFTER, JOIN_WITHIN, WARMING
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import state as at

SETTLING, FEWEST = 8, 8


class Twin:
    """Advances `own`, a device's state. Leaves `score`, `levels`, `blame`, `alarms` and a range."""

    def __init__(self, own, setup, parameters, block, row):
        self.own, self.setup, self.p = own, setup, parameters
        self.device, self.channel = own.device, own.channel
        self.statistic = [getattr(parameters, name) for name in (*names.STATISTICS, "pool")]
        self.z, self.runs, self.status = (
            block.z[row].astype(float),
            block.runs[row],
            block.statuses[row],
        )
        self.known, self.n = ~np.isnan(self.z), len(self.z)
        self.least = np.maximum(setup.least_spreads, block.rounding[row])
        self.begin(block.times[row], block.ages[row])
        self.predict()
        if self.finds_culprit():
            self.predict()
        self.measure()
        if self.device[at.ROWS] % at.STRIDE == 0:
            self.match_shapes()
        self.judge()
        self.rank(max(self.pool, block.labelled[row]))
        if self.is_sample():
            self.learn()
        self.remember(block.forecasts[row])

    def begin(self, time, age):
        device, channel = self.device, self.channel
        is_lost = device[at.TIME] < 0 and not abs(time + device[at.TIME]) < 1.5 * self.setup.period
        device[at.UNBROKEN] = 1 if age == 0 or is_lost else device[at.UNBROKEN] + 1
        device[at.TIME], device[at.ROWS] = abs(time), device[at.ROWS] + 1
        angles = 2 * np.pi * time / 86_400 * np.arange(1, 4)
        waves = np.column_stack([np.sin(angles), np.cos(angles)]).ravel()
        self.clock = np.nan_to_num([*waves, (time // 86_400 + 3) % 7 >= 5, 1])
        self.values = np.where(self.is_usable(), self.z.clip(-30, 30), channel[at.LAST])
        if device[at.UNBROKEN] == 1:
            channel[[at.LAST, at.BEFORE, at.FAST, at.SLOW, at.FORECAST]] = self.values
            channel[at.RESIDUAL] = 0
        doubt = 1 + self.p.doubt_rows / device[at.ROWS]
        self.threshold = self.setup.threshold * np.exp(device[at.THRESHOLD]) * doubt

    def is_usable(self):
        return self.known & (self.channel[at.DISTRUSTED] == 0)

    def relate(self):
        now, past = self.values, self.channel[[at.FAST, at.LAST, at.SLOW]]
        inputs = np.concatenate([now, *past, now / np.sqrt(0.25 + now**2), abs(now)])
        self.inputs = np.append(inputs[: len(self.own.moments) - at.CLOCK], self.clock)
        self.relation = self.inputs @ self.own.relation_weights

    def predict(self):
        channel, weights, ones = self.channel, self.own.small_weights, np.ones(self.n)
        self.relate()
        guesses = self.relation.clip(self.usual() - 6, self.usual() + 6)
        self.values = np.where(self.is_usable(), self.values, guesses)
        self.relate()
        fields = [at.RESIDUAL, at.LAST, at.BEFORE, at.FAST, at.SLOW, at.FORECAST]
        past = np.array([ones, self.relation, *channel[fields]])
        self.forecast = (weights[at.OWN_PAST] * past).sum(axis=0)
        lost_past = np.exp(-self.p.slow_pace * self.device[at.UNBROKEN])
        doubts = {at.RELATION_SPREAD: self.p.lost_past * lost_past, at.OWN_SPREAD: lost_past**2}
        self.spreads, self.errors, self.lessons = {}, {}, {}
        for head, centre, last in (
            (at.RELATION_SPREAD, self.relation, self.clock[-2] * ones),
            (at.OWN_SPREAD, self.forecast, channel[at.LOG_SPREAD]),
        ):
            place = centre.clip(-4, 4)
            inputs = np.array([ones, place, abs(place), *np.outer(self.clock[:4], ones), last])
            spread = np.exp((weights[head] * inputs).sum(axis=0).clip(max=3))
            self.spreads[head] = (
                spread + self.least / 2 + doubts[head] * (channel[at.ALARM_ROWS] == 0)
            )
            error = np.nan_to_num(self.z - centre)
            self.errors[head] = error / self.spreads[head]
            self.lessons[head] = np.array([*inputs, np.log(abs(error) + self.least)])
        bounded = self.errors[at.OWN_SPREAD].clip(-16, 16) * self.spreads[at.OWN_SPREAD]
        self.lessons[at.OWN_PAST] = np.array([*past, self.forecast + bounded])
        self.errors[at.OWN_SPREAD] *= self.device[at.UNBROKEN] > SETTLING

    def usual(self):
        return self.own.moments[-1, : self.n] / max(self.own.moments[-1, -1], 1)

    def can_distrust(self):
        return self.channel[at.DISTRUSTED].sum() < max(self.n // 2, 1)

    def usual_error(self):
        return np.sqrt(self.channel[at.ERROR_SIZE] + self.p.least_spread**2)

    def is_gross(self):
        gross = self.own.scales[1, names.RELATION] * self.p.gross * self.threshold
        return abs(self.errors[at.RELATION_SPREAD]) * self.setup.weights >= gross

    def finds_culprit(self):
        channel, size = self.channel, abs(self.errors[at.RELATION_SPREAD])
        suspect = self.is_gross() & self.is_usable() & self.can_distrust()
        surprise = (
            np.where(suspect, size * abs(self.z - channel[at.FORECAST]), 0) / self.usual_error()
        )
        if surprise.any():
            culprit = surprise.argmax()
            channel[at.DISTRUSTED, culprit], self.values[culprit] = 1, channel[at.LAST, culprit]
        return surprise.any()

    def measure(self):
        channel, known, (medians, spans) = self.channel, self.known, self.own.scales
        own_error, relation_error = self.errors[at.OWN_SPREAD], self.errors[at.RELATION_SPREAD]
        self.statistics = found = np.zeros((at.POOL, self.n))
        for kind, field, news in (
            (names.SHIFT, at.SHIFT_MEAN, relation_error),
            (names.DRIFT, at.DRIFT_MEAN, relation_error),
            (names.NOISE, at.NOISE_MEAN, abs(own_error)),
        ):
            bound = medians[kind] + self.p.bound * self.threshold * spans[kind]
            channel[field] += (
                known * self.statistic[kind].pace * (news.clip(-bound, bound) - channel[field])
            )
            found[kind] = abs(channel[field])
        pace = max(self.p.level.pace, 1 / self.device[at.UNBROKEN])
        is_wild = (channel[at.DISTRUSTED] > 0) & self.is_gross()
        value = np.where(known & ~is_wild, self.z.clip(-30, 30), self.values)
        channel[at.LEVEL_MEAN] += pace * (value - channel[at.LEVEL_MEAN])
        channel[at.BIAS] += pace * (np.nan_to_num(self.z - self.relation) - channel[at.BIAS])
        channel[at.STRETCH] += value
        usual = self.usual()
        found[names.SPIKE], found[names.RELATION] = abs(own_error), abs(relation_error)
        found[names.LEVEL], found[names.SHAPE] = (
            abs(channel[at.LEVEL_MEAN] - usual),
            channel[at.DISTANCE],
        )
        found[names.FLAT] = self.runs.clip(max=1500)
        found *= known
        found[names.MISSING] = ~known * self.runs.clip(max=1500)
        is_settled = self.device[at.UNBROKEN] > SETTLING
        self.squares = np.nan_to_num(self.z - channel[at.FORECAST]) ** 2 * is_settled
        squares = self.squares / self.usual_error() ** 2
        self.parts = squares / np.sqrt(1 + self.p.saturation * squares)

    def match_shapes(self):
        own, channel, now = self.own, self.channel, self.device[at.ROWS] // at.STRIDE
        means = channel[at.STRETCH, self.setup.shaped] / at.STRIDE * at.SHAPE_STEPS
        own.recent[:] = np.column_stack([own.recent[:, 1:], means.clip(-127, 127)])
        channel[at.STRETCH] = 0
        if self.device[at.UNBROKEN] < at.SEGMENTS * at.STRIDE:
            return
        for j, recent, shapes, matched in zip(
            self.setup.shaped, own.recent, own.shapes, own.last_matched, strict=True
        ):
            steps = np.sqrt(((shapes - recent[:, None]) ** 2).mean(axis=0))
            distances = np.where(matched > 0, steps / at.SHAPE_STEPS, np.inf)
            earlier = np.where(matched <= now, distances, np.inf)
            if np.isfinite(earlier.min()):
                channel[at.DISTANCE, j], matched[earlier.argmin()] = earlier.min(), now
            alike = self.p.novelty * own.scales[0, names.SHAPE, j] + 1 / at.SHAPE_STEPS
            if distances.min() > alike and not channel[at.DISTRUSTED, j]:
                shapes[:, matched.argmin()] = recent.round()
                matched[matched.argmin()] = now + at.SEGMENTS

    def judge(self):
        channel, (medians, spans) = self.channel, self.own.scales
        weights, growths = np.array([[each.weight, each.growth] for each in self.statistic[:-1]]).T
        trust = 1 / (1 + self.device[at.HURRY] / self.p.refit_every)
        weights[[names.SPIKE, names.NOISE]] *= trust
        if channel[at.DISTRUSTED].any():
            weights[[names.SPIKE, names.NOISE]] *= self.p.misled_weight
        levels = weights[:, None] * (self.statistics - medians[:-1]) / spans[:-1] / self.threshold
        levels[: names.MISSING] *= self.setup.weights
        levels = np.minimum(levels.clip(0), levels.clip(1) ** growths[:, None])
        self.levels, self.kinds = levels.max(axis=0), levels.argmax(axis=0)
        self.present = levels[: names.LEVEL + 1].max(axis=0)
        worn = (channel[at.WORN] > 0) & (self.levels < 1)
        self.levels[worn], self.kinds[worn] = 1, names.DRIFT
        self.parts *= channel[at.ALARM_ROWS] <= self.p.lasting_rows
        excess = (np.sqrt(self.parts.sum()) - medians[at.POOL, 0]) / spans[at.POOL, 0]
        self.pool = max(trust * self.p.pool.weight * excess / self.threshold, 0)
        by_own = self.spreads[at.OWN_SPREAD] * (medians + spans)[names.SPIKE]
        by_relation = self.spreads[at.RELATION_SPREAD] * (medians + spans)[names.RELATION]
        fits = abs(self.z - self.forecast) / by_own <= abs(self.z - self.relation) / by_relation
        self.expected = np.where(fits, self.relation, self.forecast)
        self.reach = np.where(fits, by_relation, by_own)

    def rank(self, pool):
        p, device, rows = self.p, self.device, self.channel[at.ALARM_ROWS].copy()
        cubes = self.levels**3
        self.blame = cubes + pool**3 * self.parts / (self.parts.sum() + 1e-9)
        is_new = (rows <= p.news_rows) & (self.kinds != names.MISSING)
        news = np.where(is_new, cubes, self.present**3 * (rows <= p.lasting_rows)).sum()
        evidence = np.cbrt(pool**3 + cubes.sum())
        pace = p.linger_rise if evidence > device[at.LINGERING] else p.linger_fall
        device[at.LINGERING] += pace * (min(evidence, p.gross) - device[at.LINGERING])
        evidence = max(evidence, device[at.LINGERING])
        score = max(np.cbrt(pool**3 + news), 0.99 * evidence / np.cbrt(1 + evidence**3))
        self.score = np.nan if self.status == WARMING else score
        begins = (rows == 0) & (self.levels >= 1)
        if cubes[rows == 0].sum() >= 1 or (pool >= 1 and not rows.any()):
            begins[np.where(rows == 0, self.blame, -1).argmax()] = True
        is_incident = self.follow_alarms(begins & (self.status != WARMING))
        if self.status != WARMING and not self.setup.trusts_all:
            if self.setup.counts_rows:
                device[at.THRESHOLD] += p.row_step * ((1 <= score < p.gross) - self.setup.rate)
            else:
                device[at.THRESHOLD] += p.threshold_step * (is_incident - self.setup.rate)
            device[at.THRESHOLD] = device[at.THRESHOLD].clip(*np.log([p.lowest, p.highest]))

    def follow_alarms(self, begins):
        p, channel = self.p, self.channel
        rows, calm, kind = channel[at.ALARM_ROWS], channel[at.CALM_ROWS], channel[at.ALARM_KIND]
        for j in np.flatnonzero(rows * (self.status != WARMING)):
            calm[j] += self.device[at.UNBROKEN] > SETTLING
            rows[j], calm[j] = rows[j] + 1, calm[j] * (self.levels[j] < p.release)
            patience = min(
                p.patience * (rows[j] - calm[j]), p.most_patience / max(self.setup.period, 60)
            )
            was_stuck = kind[j] - 1 in (names.FLAT, names.MISSING)
            if calm[j] >= max(CLEAR_AFTER, patience):
                rows[j] = 0
            elif self.levels[j] >= 1 and self.kinds[j] in (names.FLAT, names.MISSING):
                kind[j] = 1 + self.kinds[j]
            elif was_stuck and self.runs[j] <= 1:
                kind[j], rows[j] = 1 + names.SHAPE, 1
            elif not was_stuck and rows[j] > p.lasting_rows:
                kind[j] = 1 + names.DRIFT
        rows[begins], calm[begins], kind[begins] = 1, 0, 1 + self.kinds[begins]
        self.alarms = kind * (rows > 0)
        enough = np.where(rows * self.setup.period < p.distrust_seconds, 1, p.gross)
        is_wrong = (rows > 0) & (self.levels > enough) & (self.kinds != names.MISSING)
        if self.can_distrust():
            channel[at.DISTRUSTED, self.levels.argmax()] = 1
        channel[at.DISTRUSTED] *= is_wrong
        channel[at.WORN] = 0
        is_incident = begins.any() and self.device[at.SINCE_ALARM] >= JOIN_WITHIN
        self.device[at.SINCE_ALARM] = 0 if is_incident else self.device[at.SINCE_ALARM] + 1
        return is_incident

    def is_trusting(self):
        return self.setup.trusts_all or self.status == CALIBRATING

    def is_sample(self):
        p, rows, alarm_rows = self.p, self.device[at.ROWS], self.channel[at.ALARM_ROWS]
        is_due = rows * (5**0.5 - 1) / 2 % 1 < p.samples / min(rows, p.memory / self.setup.period)
        hold = max(p.hold_rows, p.hold_seconds / self.setup.period)
        is_held = ((alarm_rows > 0) & (alarm_rows < hold)).any() and not self.is_trusting()
        return (
            (is_due or self.device[at.HURRY])
            and not is_held
            and self.device[at.UNBROKEN] > SETTLING
        )

    def capacity(self):
        return min(self.p.samples, self.p.memory / self.setup.period)

    def learn(self):
        own, size = self.own, self.channel[at.ERROR_SIZE]
        gross = np.inf if self.is_trusting() else self.p.gross
        if self.levels.max() < gross or not self.is_usable().all():
            own.moments[:] += np.outer(self.inputs, self.inputs)
        pace = max(1 / self.capacity(), 2 / (self.device[at.ROWS] + 1))
        for j in np.flatnonzero(self.levels < gross):
            if self.alarms[j] - 1 not in (names.FLAT, names.MISSING):
                own.histories[np.arange(at.POOL), j, bin_of(self.statistics[:, j])] += 1
            if self.is_usable()[j]:
                size[j] += pace * (min(self.squares[j], 25 * size[j] + 0.01) - size[j])
                for head, lesson in self.lessons.items():
                    own.small_moments[j, head] += np.outer(lesson[:, j], lesson[:, j])
        if self.pool < gross:
            own.histories[at.POOL, 0, bin_of(np.sqrt(self.parts.sum()))] += 1
        self.device[[at.DUE, at.HURRY]] = (self.device[[at.DUE, at.HURRY]] - 1).clip(0)
        if self.device[at.DUE] <= 0:
            self.refit()

    def regression(self, moments, constant, ridge, inputs, target):
        count = max(moments[constant, constant], 1)
        means = moments.astype(float) / count
        variances = (means.diagonal() - means[constant] ** 2).clip(0)
        means += np.diag(variances * (ridge + self.p.shrinkage * len(means) / count) + 3e-5)
        means[constant, constant] = 1
        return np.linalg.solve(means[np.ix_(inputs, inputs)], means[inputs, target])

    def refit(self):
        own, p, channel, count = self.own, self.p, self.channel, max(self.own.moments[-1, -1], 1)
        places = np.arange(len(own.moments))
        for j in range(self.n):
            others = places[(places % self.n != j) | (places >= len(places) - at.CLOCK)]
            own.relation_weights[:, j] = 0
            own.relation_weights[others, j] = self.regression(own.moments, -1, p.ridge, others, j)
            for head, moments in enumerate(own.small_moments[j]):
                ridge = p.ridge if head == at.OWN_PAST else p.spread_ridge
                if moments[0, 0] >= FEWEST:
                    own.small_weights[head, :, j] = self.regression(
                        moments, 0, ridge, np.arange(at.INPUTS), -1
                    )
            for kind, (history, each) in enumerate(
                zip(own.histories[:, j], self.statistic, strict=True)
            ):
                if history.sum() >= FEWEST:
                    median, high = quantile(history, 0.5), quantile(history, each.quantile)
                    own.scales[:, kind, j] = median, max(high - median, each.least_span)
        if self.device[at.BASELINE] >= 0 and not self.setup.trusts_all:
            means, baseline = (
                own.moments[-1] / count,
                self.setup.baselines[int(self.device[at.BASELINE])],
            )
            implied = means @ baseline
            wear = abs(means[: self.n] - implied) - p.extrapolation * abs(implied)
            wear *= self.setup.weights
            worn = wear >= channel[at.WEAR_LIMIT]
            channel[at.WEAR_LIMIT, worn], channel[at.WORN, worn] = 2 * wear[worn], 1
        self.device[at.DUE] = min(p.refit_every, max(FEWEST, count / 4))
        kept = min(self.capacity() / count, 1)
        own.moments[:] *= kept
        kept = kept if kept < 1 else 1 - p.early_fading * min(p.refit_every / count, 0.25)
        own.small_moments[:] *= kept
        own.histories[:] *= kept

    def remember(self, forecasts):
        channel, values = self.channel, self.values
        channel[at.BEFORE], channel[at.LAST] = channel[at.LAST].copy(), values
        for field, pace in ((at.FAST, self.p.fast_pace), (at.SLOW, self.p.slow_pace)):
            channel[field] += max(pace, 1 / self.device[at.UNBROKEN]) * (values - channel[field])
        channel[at.RESIDUAL] = values - self.relation
        channel[at.FORECAST] = np.where(channel[at.DISTRUSTED], values, forecasts[: self.n])
        channel[at.LOG_SPREAD] = forecasts[self.n : 2 * self.n].clip(-5, 2)


def bin_of(statistic):
    return (
        ((np.log2(statistic + 1e-9) - at.LOWEST) * at.PER_OCTAVE).clip(0, at.BINS - 1).astype(int)
    )


def quantile(history, share):
    sums, wanted = history.cumsum(dtype=float), share * history.sum()
    place = np.searchsorted(sums, wanted)
    within = 1 - (sums[place] - wanted) / history[place]
    return 2 ** ((place + within) / at.PER_OCTAVE + at.LOWEST) if place else 0
