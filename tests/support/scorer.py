"""The scorer once more, slowly: one row of one device, in plain numpy.

Each head is solved as the ridge regression that it is, with none of the kernels' shortcuts.
"""

import numpy as np

from edgead.data.results import CALIBRATING, CLEAR_AFTER, JOIN_WITHIN, READY, WARMING
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.work import HARMLESS

SETTLING, FEWEST, DAY = 8, 8, 86_400
PAIRS = np.tril_indices(at.INPUTS + 1)


class Twin:
    """Advances `own`, a device's state. Leaves `score`, `levels`, `blame`, `alarms` and a range.

    `status` is the row's before the scorer saw it.
    """

    def __init__(self, own, setup, parameters, scored, row, status, marks):
        self.directions, self.verdicts = marks
        self.own, self.setup, self.p, self.status = own, setup, parameters, status
        self.device, self.channel = own.device, own.channel
        self.z, self.runs = scored.z[row].astype(float), scored.runs[row]
        self.rounding, self.interval = scored.rounding[row], scored.intervals[row]
        self.known, self.n, self.is_scaled = ~np.isnan(self.z), len(self.z), scored.is_scaled[row]
        self.begin(scored.wall_clocks[row], scored.ages[row])
        self.predict()
        if self.isolates_fault():
            self.predict()
        self.statistics = np.zeros((names.POOL + 1, self.n))
        self.measure_errors()
        self.measure_values()
        for j in range(self.n):
            self.measure_phase(j)
        if self.device[at.ROWS] % at.STRIDE == 0:
            self.match_shapes()
        self.widen_for_accepted()
        self.judge()
        self.find_ranges()
        self.rank(max(self.pool, scored.labelled[row]))
        if self.device[at.SINCE_GAP] > SETTLING:
            self.learn()
        self.remember(scored.forecasts[row])

    def begin(self, time, age):
        device, channel, setup = self.device, self.channel, self.setup
        is_next = abs(time + device[at.TIME]) < 1.5 * setup.period * self.interval
        is_broken = age == 0 or (device[at.TIME] < 0 and not is_next)
        device[at.SINCE_GAP] = 1 if is_broken else device[at.SINCE_GAP] + 1
        device[at.TIME], device[at.ROWS] = abs(time), device[at.ROWS] + 1
        angles = 2 * np.pi * time / DAY * np.arange(1, 4)
        waves = np.column_stack([np.sin(angles), np.cos(angles)]).ravel()
        self.clock = np.nan_to_num([*waves, (time // DAY + 3) % 7 >= 5, 1])
        self.values = np.where(self.is_usable(), self.z.clip(-30, 30), channel[at.LAST])
        if is_broken:
            channel[[at.LAST, at.BEFORE, at.FAST, at.SLOW, at.FORECAST]] = self.values
            channel[at.RESIDUAL] = 0
        self.block_length = np.clip(
            device[at.ROWS] / self.p.first_blocks, 24, max(DAY / setup.period, 240)
        )
        youth = (DAY / setup.period / self.block_length) ** self.p.rate_power
        margin = (1 + self.p.margin_rows / device[at.ROWS]) * (
            1 if self.is_scaled else self.p.calibration_margin
        )
        self.threshold = setup.threshold * np.exp(device[at.THRESHOLD]) * youth * margin
        outside = np.maximum(channel[at.LOWEST] - self.z, self.z - channel[at.HIGHEST])
        self.outside = np.nan_to_num(outside).clip(0)
        self.context_novelty = self.outside[setup.context].max(initial=0)

    def is_usable(self):
        return self.known & (self.channel[at.ISOLATED] == 0)

    def relate(self):
        now, past = self.values, self.channel[[at.FAST, at.LAST, at.SLOW]]
        inputs = np.concatenate([now, *past, now / np.sqrt(0.25 + now**2), abs(now)])
        self.inputs = np.append(inputs[: len(self.own.sums) - at.CLOCK], self.clock)
        self.relation = self.inputs @ self.own.relation_weights

    def predict(self):
        channel, weights, ones = self.channel, self.own.small_weights, np.ones(self.n)
        self.relate()
        guesses = self.relation.clip(self.usual() - 6, self.usual() + 6)
        self.values = np.where(self.is_usable(), self.values, guesses)
        self.relate()
        lately = channel[[at.RESIDUAL, at.LAST, at.BEFORE, at.FAST, at.SLOW]]
        past = np.array([ones, self.relation, *lately, abs(lately[1]), channel[at.FORECAST]])
        self.forecast = (weights[at.TEMPORAL] * past).sum(axis=0)
        gap = np.exp(-0.03 * self.device[at.SINCE_GAP])
        gap_spread = self.p.gap_spread * gap * (channel[at.ALARM_ROWS] == 0)
        change = np.sqrt(abs(self.relation - channel[at.LAST] + channel[at.RESIDUAL]).clip(max=1))
        reliance, least = (
            abs(weights[at.TEMPORAL, 6]) + gap / 3,
            np.where(self.rounding < 1, self.setup.least_spreads, 1),
        )
        lag = 0.05 * abs(self.values - channel[at.SLOW])[self.setup.context].sum()
        on_past = abs(self.own.relation_weights[self.n : -at.CLOCK]).sum(axis=0).clip(max=1)
        self.spreads, self.errors, self.samples = {}, {}, {}
        for head, centre, last, widening, added in (
            (at.RELATION_SPREAD, self.relation, self.clock[-2] * ones, 1, gap_spread * on_past),
            (
                at.TEMPORAL_SPREAD,
                self.forecast,
                channel[at.LOG_SPREAD],
                max(self.interval, 1) ** 0.5,
                gap_spread * reliance,
            ),
        ):
            place, clock = centre.clip(-4, 4), np.outer(self.clock[:4], ones)
            inputs = np.array([ones, place, abs(place), *clock, change, last])
            spread = widening * np.exp((weights[head] * inputs).sum(axis=0).clip(max=3))
            self.spreads[head] = spread + least / 2 + added + self.context_novelty / 2 + lag
            error = np.nan_to_num(self.z - centre)
            self.errors[head] = self.unrounded(error) / self.spreads[head]
            self.samples[head] = np.array([*inputs, np.log(abs(error) / widening + least)])
        most = 16 * self.spreads[at.TEMPORAL_SPREAD]
        self.samples[at.TEMPORAL] = np.array([*past, self.forecast + error.clip(-most, most)])
        self.errors[at.TEMPORAL_SPREAD] *= self.device[at.SINCE_GAP] > SETTLING

    def unrounded(self, error):
        return np.sign(error) * (abs(error) - self.rounding).clip(0)

    def usual(self):
        return self.own.sums[: self.n] / max(self.own.sums[-1], 1)

    def can_isolate(self):
        return self.channel[at.ISOLATED].sum() < max(self.n // 2, 1)

    def usual_error(self):
        return np.sqrt(self.channel[at.ERROR_SIZE] + self.p.least_spread**2)

    def is_gross(self):
        gross = self.own.baselines[at.SPAN, names.RELATION] * self.p.gross * self.threshold
        return abs(self.errors[at.RELATION_SPREAD]) * self.setup.weights[names.RELATION] >= gross

    def isolates_fault(self):
        channel, size = self.channel, abs(self.errors[at.RELATION_SPREAD])
        suspect = self.is_gross() & self.is_usable() & (channel[at.ACCEPTED_ROWS] == 0)
        surprise = np.where(suspect, size * abs(self.z - channel[at.FORECAST]), 0)
        surprise *= self.can_isolate() / self.usual_error()
        if surprise.any():
            faulty = surprise.argmax()
            channel[at.ISOLATED, faulty], self.values[faulty] = 1, channel[at.LAST, faulty]
        return surprise.any()

    def measure_errors(self):
        p, channel, known, found = self.p, self.channel, self.known, self.statistics
        means, spans = self.own.baselines[[at.MEAN, at.SPAN]]
        temporal_error, relation_error = (
            self.errors[at.TEMPORAL_SPREAD],
            self.errors[at.RELATION_SPREAD],
        )
        excess = (abs(relation_error) - means[names.RELATION] - spans[names.RELATION]).clip(0)
        temporal_error = np.where(
            channel[at.ISOLATED], temporal_error.clip(-excess, excess), temporal_error
        )
        for kind, field, sample, alpha in (
            (names.SHIFT, at.SHIFT_MEAN, relation_error, p.shift.alpha),
            (names.DRIFT, at.DRIFT_MEAN, relation_error - channel[at.DRIFT_BASE], p.drift.alpha),
            (names.NOISE, at.NOISE_MEAN, abs(temporal_error), p.noise.alpha),
        ):
            bound = means[kind] + 2 * self.threshold * spans[kind]
            channel[field] += known * alpha * (sample.clip(-bound, bound) - channel[field])
            found[kind] = known * abs(channel[field])
        channel[at.BIAS] += p.shift.alpha * np.nan_to_num(self.z - self.relation - channel[at.BIAS])
        follows = known * (channel[at.ISOLATED] + self.verdicts == 0)
        channel[at.DRIFT_BASE] += follows * 0.004 * channel[at.DRIFT_MEAN]
        lately = 0.8 * abs(channel[at.SHIFT_MEAN] - channel[at.DRIFT_BASE])
        found[names.DRIFT] = np.minimum(found[names.DRIFT], lately)
        found[names.SPIKE], found[names.RELATION] = abs(temporal_error), abs(relation_error)
        change = abs(self.values - channel[at.SLOW])[self.setup.context].sum()
        least = np.where(self.rounding < 1, p.least_spread * (1 + change), 1)
        squares = self.unrounded(np.nan_to_num(self.z - channel[at.FORECAST])) ** 2
        squares /= channel[at.ERROR_SIZE] + least**2
        squares *= self.device[at.SINCE_GAP] > SETTLING and not self.context_novelty
        squares *= (self.setup.weights[names.POOL] > 0) & (channel[at.ALARM_ROWS] <= p.lasting_rows)
        self.parts = squares / np.sqrt(1 + 0.03 * squares)
        found[names.POOL, 0] = np.sqrt(self.parts.sum())

    def measure_values(self):
        channel, known, found, shaped = self.channel, self.known, self.statistics, self.setup.shaped
        width = np.fmax(channel[at.HIGHEST] - channel[at.LOWEST], 2)
        self.excess = (self.outside - self.rounding).clip(0) / width
        found[names.RANGE] = (self.excess - self.context_novelty).clip(0)
        found[names.SHAPE] = known * channel[at.DISTANCE] * (not self.context_novelty)
        found[names.FLAT], found[names.MISSING] = self.runs.clip(0), (-self.runs).clip(0)
        is_wild = (channel[at.ISOLATED] > 0) & self.is_gross()
        value = np.where(known & ~is_wild, self.z.clip(-30, 30), self.values)
        channel[at.STRETCH, shaped] += value[shaped]
        bins = bin_of(value + np.outer([0, -1, 1], self.rounding))
        counts, rare = (
            self.own.value_counts[np.arange(self.n), bins],
            0.004 * self.own.sums[-1],
        )
        count = np.where(counts[0] < 10 * rare, counts.max(axis=0), counts[0])
        sample = (
            rare / (rare + count + 1e-9) * (not self.context_novelty) * (self.rounding < 1)
            - channel[at.RARITY_MEAN]
        )
        channel[at.RARITY_MEAN, shaped] += self.p.rarity.alpha * sample[shaped]
        found[names.RARITY] = channel[at.RARITY_MEAN]

    def measure_phase(self, j):
        channel, phases, unbroken = (
            self.channel[:, j],
            self.own.phases[..., j],
            self.device[at.SINCE_GAP],
        )
        phase, time, trough = int(channel[at.PHASE]), channel[at.DWELL_TIME], channel[at.TROUGH]
        past, edge = phases[phase], trough + (0.7, 0.35)[phase] * (self.usual()[j] - trough)
        if (self.z[j] - edge) * (1, -1)[phase] > 0:
            if 0 < time < (unbroken - 1) * self.interval:
                self.end_phase(channel, past, time, self.verdicts[j])
            channel[at.PHASE], time = 1 - phase, 0
        elif unbroken == 1 and not channel[at.ALARM_ROWS]:
            time = 0
        channel[at.DWELL_TIME] = time + self.interval * self.known[j]
        self.statistics[names.CYCLING, j], spread = (
            channel[at.SHORTNESS],
            past[at.LOG_VARIANCE] ** 0.5,
        )
        has_runs = phase or np.exp(phases[1, at.LOG_MEAN]) > 1.8
        if past[at.COUNT] >= 12 and spread < 0.8 and has_runs:
            longest = max(past[at.LONGEST], np.exp(past[at.LOG_MEAN] + 4 * spread)) + 1
            self.statistics[names.DWELL, j] = max(time / longest - 1, 0) / min(0.3 + 2 * spread, 1)
        channel[at.SHORTNESS] *= 0.9 if time > past[at.LONGEST] else 1

    def end_phase(self, channel, past, time, verdict):
        count, mean, variance, longest = past
        shortness = (
            (mean - np.log(time)) / (variance**0.5 + 0.15) * (count >= 12 and variance < 0.25)
        )
        channel[at.SHORTNESS] += self.p.cycling.alpha * (
            np.clip(shortness, 0, 8) - channel[at.SHORTNESS]
        )
        if verdict:
            return
        if channel[at.ALARM_ROWS]:
            past[at.LONGEST] = np.clip(time, longest, 1.5 * longest)
            return
        share, deviation = 1 / min(count + 1, 200), np.log(time) - mean
        variance = (1 - share) * (variance + share * deviation**2)
        longest *= max(1 - time * self.setup.period / self.p.memory, 0.9)
        past[:] = 1 / share, mean + share * deviation, variance, max(longest, time)

    def match_shapes(self):
        own, channel, now = self.own, self.channel, self.device[at.ROWS] // at.STRIDE
        means = channel[at.STRETCH, self.setup.shaped] / at.STRIDE * at.SHAPE_STEPS
        own.recent[:] = np.column_stack([own.recent[:, 1:], means.clip(-127, 127)])
        channel[at.STRETCH] = 0
        if self.device[at.SINCE_GAP] < at.SEGMENTS * at.STRIDE:
            return
        for j, recent, shapes, matched in zip(
            self.setup.shaped, own.recent, own.shapes, own.last_matched, strict=True
        ):
            steps = np.sqrt(((shapes - recent[:, None]) ** 2).mean(axis=0))
            distances = np.where(matched > 0, steps / at.SHAPE_STEPS, np.inf)
            earlier = np.where(matched <= now, distances, np.inf)
            if np.isfinite(earlier.min()):
                channel[at.DISTANCE, j], matched[earlier.argmin()] = earlier.min(), now
            alike = 0.7 * own.baselines[at.MEAN, names.SHAPE, j] + 1 / at.SHAPE_STEPS
            if distances.min() > alike and not (channel[at.ISOLATED, j] or self.verdicts[j]):
                shapes[:, matched.argmin()] = recent.round()
                matched[matched.argmin()] = now + at.SEGMENTS

    def widen_for_accepted(self):
        for j in np.flatnonzero(self.channel[at.ACCEPTED_ROWS]):
            channel, (means, spans, _, _) = self.channel[:, j], self.own.baselines[:, :-1, j]
            channel[at.ACCEPTED_ROWS] -= 1
            channel[at.LOWEST] = np.fmin(channel[at.LOWEST], self.z[j])
            channel[at.HIGHEST] = np.fmax(channel[at.HIGHEST], self.z[j])
            self.statistics[names.RANGE, j] = 0
            spans[:] = np.maximum(spans, self.statistics[:-1, j] - means)

    def judge(self):
        channel, (means, spans, _, _) = self.channel, self.own.baselines
        trust = 1 / (1 + self.device[at.RELEARNING] / at.REFIT_EVERY)
        factors = np.full(names.POOL, 1 / self.threshold)
        factors[[names.SPIKE, names.NOISE]] *= trust
        if channel[at.ISOLATED].any():
            factors[[names.SPIKE, names.NOISE]] *= self.p.contaminated_weight
        factors[list(names.COUNTS_TIME)] = 1 / 4.5
        factors[names.RANGE + 1 :] *= self.status != WARMING
        rises = (self.statistics - means) / spans
        growths = np.full((names.POOL, 1), self.p.growth)
        growths[[names.SPIKE, names.RELATION, names.RANGE]] = 1
        levels = factors[:, None] * (self.setup.weights * rises)[:-1]
        levels = np.minimum(levels.clip(0), levels.clip(1) ** growths)
        self.levels, self.kinds = levels.max(axis=0), levels.argmax(axis=0)
        for kind in range(names.CYCLING, names.POOL):
            self.kinds[levels[kind] >= 1] = kind
        self.present = levels[: names.SHIFT + 1].max(axis=0)
        worn = (channel[at.WORN] > 0) & (self.levels < 1)
        self.levels[worn], self.kinds[worn] = 1, names.DRIFT
        if ((channel[at.QUIET_ROWS] > 0) & (channel[at.QUIET_ROWS] <= 50)).any():
            trust = min(trust, self.p.contaminated_weight)
        self.pool = max(trust * self.p.pool.weight * rises[names.POOL, 0] / self.threshold, 0)
        self.pool /= 1 + self.p.gap_spread * np.exp(-0.03 * self.device[at.SINCE_GAP])

    def find_ranges(self):
        peaks, z = self.own.baselines[[at.MEAN, at.SPAN]].sum(axis=0), self.z
        is_lasting = np.isin(self.kinds, [names.SHIFT, names.DRIFT])
        room = np.where(is_lasting, peaks[names.SHIFT], peaks[names.RELATION])
        by_relation = self.spreads[at.RELATION_SPREAD] * room + self.rounding
        by_temporal = self.spreads[at.TEMPORAL_SPREAD] * peaks[names.SPIKE] + self.rounding
        lowest, highest = self.channel[[at.LOWEST, at.HIGHEST]]
        middle, half = (lowest + highest) / 2, (highest - lowest) / 2
        fits = abs(z - self.forecast) / by_temporal <= abs(z - self.relation) / by_relation
        fits |= abs(self.forecast - middle) > 2 * half + 1
        centre, half_width = np.where(
            fits, [self.relation, by_relation], [self.forecast, by_temporal]
        )
        is_shown = (self.kinds == names.RANGE) & (abs(z - centre) <= half_width)
        self.expected, half_width = np.where(is_shown, [middle, half], [centre, half_width])
        self.half_width = np.fmin(half_width, abs(self.expected - middle) + half + 1)

    def rank(self, pool):
        p, device, rows = self.p, self.device, self.channel[at.ALARM_ROWS].copy()
        cubes, present = self.levels**3, self.present**3
        cubes *= np.maximum(cubes, p.summed_channels / self.n).clip(max=1)
        self.blame = cubes + pool**3 * self.parts / (self.parts.sum() + 1e-9)
        is_new = (rows <= p.onset_rows) & (self.kinds != names.MISSING)
        lasting = present * (rows <= p.lasting_rows) * (self.present >= p.lasting_level)
        onset = np.cbrt(
            pool**3 + np.where(is_new | (self.kinds == names.CYCLING), cubes, lasting).sum()
        )
        has_stopped = (self.kinds == names.DWELL) & (rows > p.onset_rows)
        evidence = np.cbrt(pool**3 + np.where(has_stopped, present, cubes).sum())
        evidence *= np.exp(device[at.THRESHOLD])
        alpha = p.smoothing_rise if evidence > device[at.SMOOTHED_SCORE] else p.smoothing_fall
        device[at.SMOOTHED_SCORE] += alpha * (min(evidence, p.gross) - device[at.SMOOTHED_SCORE])
        evidence = max(evidence, device[at.SMOOTHED_SCORE])
        score = max(min(onset, onset**8), 0.99 * evidence / np.cbrt(1 + evidence**3))
        if self.status == WARMING and self.is_scaled and onset >= p.gross:
            self.status = READY
        self.score = np.nan if self.status == WARMING else score
        begins = (rows == 0) & (self.levels >= 1)
        if cubes[rows == 0].sum() >= 1 or (pool >= 1 and not rows.any()):
            begins[np.where(rows == 0, self.blame, -1).argmax()] = True
        is_incident = self.follow_alarms(begins & (self.status != WARMING))
        counts = (self.verdicts == 0) & ~(self.directions * (self.z - self.expected) < 0)
        is_incident &= counts[np.where(rows == 0, self.blame, -1).argmax()]
        if self.status != WARMING:
            if self.setup.counts_rows:
                is_false = 1 <= onset < p.gross and counts[self.blame.argmax()]
                device[at.THRESHOLD] += p.row_step * (is_false - self.setup.rate)
            else:
                allowed = 0.8 * self.setup.rate * self.interval
                device[at.THRESHOLD] += p.threshold_step * (is_incident - allowed)
            highest = p.highest * max(1, p.threshold / self.setup.threshold)
            device[at.THRESHOLD] = device[at.THRESHOLD].clip(*np.log([p.lowest, highest]))

    def follow_alarms(self, begins):
        p, channel, seconds = self.p, self.channel, max(self.setup.period, 60)
        rows, quiet, kind = channel[at.ALARM_ROWS], channel[at.QUIET_ROWS], channel[at.ALARM_KIND]
        was_quiet = not rows.any()
        if self.status != WARMING:
            quiet += (rows == 0) & (quiet > 0) & ~begins
            for j in np.flatnonzero(rows):
                self.continue_alarm(j, channel[:, j], 3600 / seconds)
        channel[at.OFF_DELAY, begins] = (2 * quiet * (quiet * seconds < 6 * 3600))[begins]
        rows[begins], quiet[begins], kind[begins] = 1, 0, 1 + self.kinds[begins]
        self.alarms = kind * (rows > 0)
        self.verdicts *= rows > 0
        is_young = (rows * self.setup.period < p.isolation_seconds) | (self.verdicts > 0)
        enough = np.where(is_young, 1, p.gross)
        is_wrong = (rows > 0) & (self.levels > enough) & ~np.isin(self.kinds, names.COUNTS_TIME)
        if self.can_isolate():
            channel[
                at.ISOLATED,
                np.where(
                    np.isin(self.kinds, names.COUNTS_TIME), -1, self.levels * (1 + self.excess)
                ).argmax(),
            ] = 1
        channel[at.ISOLATED] *= is_wrong
        channel[at.RISING_ROWS] = (channel[at.RISING_ROWS] + 1) * (self.levels >= 0.5)
        channel[at.WORN] = 0
        is_incident = begins.any() and (was_quiet or self.device[at.SINCE_ALARM] >= JOIN_WITHIN)
        self.device[at.SINCE_ALARM] = 0 if is_incident else self.device[at.SINCE_ALARM] + 1
        return is_incident

    def continue_alarm(self, j, channel, longest_off_delay):
        quiet = channel[at.QUIET_ROWS] + (self.device[at.SINCE_GAP] > SETTLING)
        quiet = channel[at.QUIET_ROWS] = quiet * (self.levels[j] < self.p.release)
        channel[at.ALARM_ROWS] += 1
        rows, kind = channel[at.ALARM_ROWS], channel[at.ALARM_KIND] - 1
        if self.verdicts[j] == HARMLESS:
            channel[at.OFF_DELAY] = 0
        if quiet >= max(CLEAR_AFTER, min(rows - quiet, longest_off_delay), channel[at.OFF_DELAY]):
            channel[at.ALARM_ROWS] = 0
            if self.own.small_moments[0, at.TEMPORAL, j] < self.own.sums[-1] / 10:
                self.device[at.RELEARNING] = 600
        elif self.levels[j] >= 1 and self.kinds[j] >= names.CYCLING:
            channel[at.ALARM_KIND] = 1 + self.kinds[j]
        elif kind in (names.FLAT, names.MISSING) and abs(self.runs[j]) <= 1:
            self.own.baselines[at.SPAN, names.MISSING, j] *= 1.5 if kind == names.MISSING else 1
            channel[[at.ALARM_KIND, at.ALARM_ROWS]] = 1 + names.SHAPE, 1
        elif kind < names.CYCLING and rows > self.p.lasting_rows:
            channel[at.ALARM_KIND] = 1 + names.DRIFT

    def learn(self):
        p, channel, rows = self.p, self.channel, self.channel[at.ALARM_ROWS]
        is_trusted = self.status == CALIBRATING
        is_mild = is_trusted | ((self.levels < p.gross) & (self.alarms - 1 < names.DWELL))
        is_mild &= self.verdicts == 0
        is_read = (self.verdicts > 0) & (channel[at.ISOLATED] == 0) & (not is_trusted)
        is_young = (rows > 0) & (rows < max(p.hold_rows, p.hold_seconds / self.setup.period))
        is_young &= not is_trusted
        for j in np.flatnonzero((rows == 1) & is_young):
            self.own.baselines[[at.SUM, at.PEAK], :, j] = channel[at.COUNTED, j] = 0
        self.record(is_mild & ~is_young, is_trusted)
        life, remembered = self.device[at.ROWS], p.memory / (self.setup.period * self.interval)
        is_due = life * (5**0.5 - 1) / 2 % 1 < p.samples / min(life, remembered)
        if (is_due or self.device[at.RELEARNING]) and not (is_young | is_read).any():
            self.add_sample(is_mild)

    def record(self, is_normal, is_trusted):
        channel, (means, spans, sums, peaks) = self.channel, self.own.baselines
        most = np.inf if is_trusted else means + self.p.bound * spans
        values = np.minimum(self.statistics, most) * is_normal
        sums += values
        peaks[:] = np.maximum(peaks, values)
        channel[at.BLOCK_LOWEST : at.COUNTED, is_normal & (channel[at.COUNTED] == 0)] = np.nan
        channel[at.COUNTED] += is_normal
        shown = np.where(is_normal & (is_trusted | (channel[at.ALARM_ROWS] == 0)), self.z, np.nan)
        channel[at.BLOCK_LOWEST] = np.fmin(channel[at.BLOCK_LOWEST], shown)
        channel[at.BLOCK_HIGHEST] = np.fmax(channel[at.BLOCK_HIGHEST], shown)
        self.device[at.BLOCK_ROWS] += 1
        if (rows := self.device[at.BLOCK_ROWS]) >= self.block_length:
            flat = names.FLAT
            goes_on = (self.statistics[flat] >= peaks[flat]) & (peaks[flat] > 0) & (not is_trusted)
            peaks[flat, goes_on] = (means + spans)[flat, goes_on]
            sums[flat, goes_on] = (means[flat] * channel[at.COUNTED])[goes_on]
            self.device[[at.BLOCKS, at.BLOCK_ROWS]] += 1, -rows
            alpha = max(1 / self.p.blocks, 2 / (self.device[at.BLOCKS] + 2))
            fading = (rows * self.setup.period / self.p.memory if self.is_scaled else alpha) / 2
            for j in np.flatnonzero(channel[at.COUNTED]):
                self.end_block(j, alpha * channel[at.COUNTED, j] / rows, fading)
            sums[:] = peaks[:] = channel[at.COUNTED] = 0

    def end_block(self, j, share, fading):
        channel, (means, spans, sums, peaks) = self.channel[:, j], self.own.baselines[..., j]
        usual_peaks = (1 - share) * (means + spans) + share * peaks
        usual_peaks[names.FLAT] = max(usual_peaks[names.FLAT], peaks[names.FLAT])
        means += share * (sums / channel[at.COUNTED] - means)
        spans[:] = np.maximum(usual_peaks - means, self.setup.statistics["least_span"])
        low, high = channel[[at.BLOCK_LOWEST, at.BLOCK_HIGHEST]]
        if not np.isnan(low):
            trough = channel[at.TROUGH] if channel[at.TROUGH] <= self.usual()[j] else low
            room = self.usual()[j] - trough
            channel[at.TROUGH] = trough + share * min(max(low - trough, -room), room)
            faded = (1 - fading) * channel[[at.LOWEST, at.HIGHEST]] + fading * np.array([low, high])
            channel[[at.LOWEST, at.HIGHEST]] = np.fmin(faded[0], low), np.fmax(faded[1], high)

    def capacity(self):
        return min(self.p.samples, self.p.memory / self.setup.period)

    def add_sample(self, is_mild):
        own, size = self.own, self.channel[at.ERROR_SIZE]
        if is_mild.all() or not self.is_usable().all():
            products = np.outer(self.inputs, np.pad(self.inputs, (0, 8)))
            own.moments[:] += products[at.moment_indices(len(own.sums))]
            own.sums[:] += self.inputs
        alpha = max(1 / self.capacity(), 2 / (self.device[at.ROWS] + 1))
        for j in np.flatnonzero(is_mild & self.is_usable()):
            square = (self.z[j] - self.channel[at.FORECAST, j]) ** 2
            size[j] += alpha * (min(square, 25 * size[j] + 0.01) - size[j])
            own.value_counts[j, bin_of(self.z[j])] += 1
            for head, sample in self.samples.items():
                own.small_moments[:, head, j] += np.outer(sample[:, j], sample[:, j])[PAIRS]
        self.device[[at.DUE, at.RELEARNING]] = (self.device[[at.DUE, at.RELEARNING]] - 1).clip(0)
        if self.device[at.DUE] <= 0:
            self.refit()

    def regression(self, lower, constant, ridge, inputs, target):
        count = max(lower[constant, constant], 1)
        means = (np.tril(lower) + np.tril(lower, -1).T).astype(float) / count
        variances = (means.diagonal() - means[constant] ** 2).clip(0)
        means += np.diag(variances * (ridge + self.p.shrinkage * len(means) / count) + 3e-5)
        means[constant, constant] = 1
        return np.linalg.solve(means[np.ix_(inputs, inputs)], means[inputs, target])

    def refit(self):
        own, p, channel, count = self.own, self.p, self.channel, max(self.own.sums[-1], 1)
        places, small = np.arange(len(own.sums)), np.zeros((at.INPUTS + 1,) * 2)
        moments = np.zeros((len(places), len(places) + 8))
        moments[at.moment_indices(len(places))], moments[-1, places] = own.moments, own.sums
        moments = moments[:, places]
        for j in range(self.n):
            others = places[(places % self.n != j) | (places >= len(places) - at.CLOCK)]
            own.relation_weights[:, j] = 0
            own.relation_weights[others, j] = self.regression(moments, -1, p.ridge, others, j)
            for head in range(3):
                small[PAIRS] = own.small_moments[:, head, j]
                ridge = p.ridge if head == at.TEMPORAL else p.spread_ridge
                if small[0, 0] >= FEWEST:
                    own.small_weights[head, :, j] = self.regression(
                        small, 0, ridge, np.arange(at.INPUTS), -1
                    )
        if self.device[at.HAS_REFERENCE]:
            implied = own.sums / count @ own.reference_weights
            wear = abs(self.usual() - implied) - 0.25 * abs(implied)
            wear *= self.setup.weights[names.DRIFT] / p.drift.weight
            worn = wear >= channel[at.WEAR_LIMIT]
            channel[at.WEAR_LIMIT, worn], channel[at.WORN, worn] = 2 * wear[worn], 1
        elif count >= self.capacity() / 2:
            self.device[at.HAS_REFERENCE], own.reference_weights[:] = 1, own.relation_weights
        self.device[at.DUE] = min(at.REFIT_EVERY, max(FEWEST, count / 4))
        kept = min(self.capacity() / count, 1)
        own.sums[:] *= kept
        own.moments[:] *= kept
        own.value_counts[:] *= kept
        own.small_moments[:] *= kept if kept < 1 else 1 - 0.8 * min(at.REFIT_EVERY / count, 0.25)

    def remember(self, forecasts):
        channel, values = self.channel, self.values
        channel[at.BEFORE], channel[at.LAST] = channel[at.LAST].copy(), values
        for field, alpha in ((at.FAST, 0.2), (at.SLOW, 0.03)):
            channel[field] += max(alpha, 1 / self.device[at.SINCE_GAP]) * (values - channel[field])
        channel[at.RESIDUAL] = values - self.relation
        channel[at.FORECAST] = np.where(channel[at.ISOLATED], values, forecasts[: self.n])
        channel[at.LOG_SPREAD] = forecasts[self.n : 2 * self.n].clip(-5, 2)


def bin_of(values):
    return ((np.clip(values, -30, 30) + 30) * at.BINS_PER_UNIT + 0.5).astype(int) % at.BINS
