//! Whether a member counts as ready, given its probes.

/// How many like results in a row it takes to flip.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    pub failures: u32,
    pub successes: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Readiness {
    ready: Option<bool>,
    against: u32,
}

impl Readiness {
    /// Starts from what was last published. Without that, the first probe decides.
    pub fn starting_from(ready: Option<bool>) -> Self {
        Self { ready, against: 0 }
    }

    /// Takes a probe's result, and returns whether the member is ready.
    pub fn observe(&mut self, succeeded: bool, thresholds: Thresholds) -> bool {
        self.against = if self.ready == Some(succeeded) { 0 } else { self.against + 1 };
        let needed = if succeeded { thresholds.successes } else { thresholds.failures };
        if self.ready.is_none() || self.against >= needed {
            *self = Self::starting_from(Some(succeeded));
        }
        self.ready == Some(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thresholds_count_like_results_in_a_row() {
        for (published, probes, expected) in [
            (None, "+++++--+---", "++++++++++-"),
            (None, "-+-++", "----+"),
            (Some(true), "--+", "+++"),
            (Some(false), "++", "-+"),
        ] {
            let mut readiness = Readiness::starting_from(published);
            let mut observe = |probe| readiness.observe(probe == '+', Thresholds { failures: 3, successes: 2 });
            let seen: String = probes.chars().map(|probe| if observe(probe) { '+' } else { '-' }).collect();
            assert_eq!(seen, expected, "{published:?} {probes}");
        }
    }
}
