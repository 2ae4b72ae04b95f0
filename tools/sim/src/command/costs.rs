//! What revoking a large tree takes, for comparing one protocol with another.

use std::time::Instant;

use anyhow::Result;
use clap::value_parser;
use indicatif::HumanCount;
use skerry_abi::syscall::Scope;
use skerry_sim::{Cost, Run, Shape, Tree};

use super::{Outcome, explain};

#[derive(clap::Args)]
pub struct Options {
    /// How many capabilities lie below the root
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    size: u32,
    /// How many keys share a message [default: as in the kernel that boots]
    #[arg(long, value_name = "N")]
    keys_per_message: Option<usize>,
}

pub fn execute(options: &Options) -> Result<Outcome> {
    let shape = |kernels| {
        let shipped = Shape::shipped(kernels);
        let keys_per_message = options.keys_per_message.unwrap_or(shipped.keys_per_message);
        Shape { keys_per_message, ..shipped }
    };
    shape(1).validate()?;
    println!("Revoking {} capabilities", HumanCount(options.size.into()));
    println!("Tree     Kernels    Messages      Rounds      Events   Host time");
    for (name, tree) in [("chain", Tree::Chain), ("fan", Tree::Fan)] {
        for kernels in [1, 2, 8] {
            let measured = Run::script(Tree::room(shape(kernels), options.size), |run| {
                let root = tree.build(run, options.size)?[0];
                let (before, start) = (run.tally(), Instant::now());
                run.revoke(root, Scope::Whole)?;
                let (cost, time) = (Cost::between(before, run.tally()), start.elapsed());
                let counts = [cost.messages, cost.rounds, cost.events];
                let [messages, rounds, events] = counts.map(|n| HumanCount(n).to_string());
                println!(
                    "{name:<8}{kernels:>8}{messages:>12}{rounds:>12}{events:>12}{time:>12.1?}"
                );
                Ok(())
            });
            if let Err(failure) = measured {
                return explain(failure, "costs", &format!("Found in a {name}."));
            }
        }
    }
    Ok(Outcome::Passed)
}
