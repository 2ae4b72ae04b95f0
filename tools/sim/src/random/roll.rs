//! The dice behind one random step.

/// Numbers that each decide one choice. A smaller number picks an earlier and simpler option, so
/// that shrinking the numbers shrinks the step.
#[derive(Clone, Copy, Debug)]
pub struct Roll {
    dice: [u16; Self::DICE],
    used: usize,
}

impl Roll {
    pub const DICE: usize = 16;

    pub fn new(dice: [u16; Self::DICE]) -> Self {
        Self { dice, used: 0 }
    }

    pub(crate) fn from_rng(rng: &mut fastrand::Rng) -> Self {
        let words: [u64; Self::DICE / 4] = std::array::from_fn(|_| rng.u64(..));
        Self::new(std::array::from_fn(|die| (words[die / 4] >> (die % 4 * 16)) as u16))
    }

    /// A number below `bound`, or 0.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.used += 1;
        (usize::from(self.dice[(self.used - 1) % Self::DICE]) * bound) >> u16::BITS
    }

    /// True once in `odds` times.
    pub(crate) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub(crate) fn pick<T>(&mut self, mut options: impl Iterator<Item = T> + Clone) -> Option<T> {
        options.nth(self.below(options.clone().count()))
    }

    pub(crate) fn one_of<T: Copy, const N: usize>(&mut self, options: [T; N]) -> T {
        options[self.below(N)]
    }
}
