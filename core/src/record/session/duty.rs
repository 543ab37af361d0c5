//! A duty cycle: trace for a short window in each period.

use std::time::{Duration, Instant};

/// Each window starts at a random point of its period, so that a program with a rhythm of its
/// own is not always seen at the same phase. The first starts at once.
pub struct DutyCycle {
    on: Duration,
    period: Duration,
    period_start: Instant,
    /// When the current or next window opens.
    opens: Instant,
    random: fastrand::Rng,
}

impl DutyCycle {
    pub fn new(on: Duration, period: Duration, now: Instant, random: fastrand::Rng) -> Self {
        Self { on, period, period_start: now, opens: now, random }
    }

    /// Given whether trace `is_on`: whether it should be now, and when to ask again.
    pub fn step(&mut self, is_on: bool, now: Instant) -> (bool, Instant) {
        if is_on && now >= self.opens + self.on {
            self.period_start += self.period;
            if self.period_start + self.period < now {
                self.period_start = now; // Periods that were slept through are not made up for.
            }
            let slack = self.period - self.on;
            self.opens = self.period_start + slack.mul_f64(self.random.f64());
            return (false, self.opens);
        }
        if !is_on && now < self.opens {
            return (false, self.opens);
        }
        if !is_on {
            self.opens = now; // A late window is still a whole one.
        }
        (true, self.opens + self.on)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_has_one_whole_window_at_a_random_phase() {
        let (on, period) = (Duration::from_millis(2), Duration::from_millis(50));
        let start = Instant::now();
        let mut cycle = DutyCycle::new(on, period, start, fastrand::Rng::with_seed(1));
        let (mut now, mut by_phase) = (start, [0; 4]);
        for n in 0..400 {
            let (is_on, closes) = cycle.step(n == 0, now);
            assert!(is_on && closes == now + on);
            let phase = now - start - period * n;
            assert!(phase + on <= period);
            by_phase[(phase.as_millis() / 12) as usize] += 1;

            let (is_on, opens) = cycle.step(true, closes);
            assert!(!is_on);
            now = opens;
        }
        assert!(by_phase.iter().all(|&n| n > 70), "{by_phase:?}");
    }
}
