//! Random operations in random orders. proptest shrinks both, as each is a roll of the dice.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use skerry_sim::random::{self, Mix, Roll};

fn rolls(most: usize) -> impl Strategy<Value = Vec<Roll>> {
    vec(any::<[u16; Roll::DICE]>().prop_map(Roll::new), 0..most)
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose other runs.
fn seeded(cases: u32) -> Config {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    if config.cases == 256 {
        config.cases = cases;
    }
    config
}

fn check(mix: &Mix, rolls: Vec<Roll>) -> Result<(), TestCaseError> {
    random::play(mix, rolls).map(drop).map_err(|failure| TestCaseError::fail(failure.to_string()))
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn every_invariant_holds_on_a_few_kernels(kernels in 1..=4u8, mix: u64, rolls in rolls(3000)) {
        check(&Mix::new(mix, Some(kernels)), rolls)?;
    }
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn every_invariant_holds_on_many_kernels(kernels in 33..=64u8, mix: u64, rolls in rolls(8000)) {
        check(&Mix::new(mix, Some(kernels)), rolls)?;
    }
}
