//! A person at a terminal.

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::driver::{PROMPT, Run, Terminal};

scenarios![
    the_banner_says_what_to_try,
    a_program_reads_edited_lines,
    ctrl_c_stops_a_command_and_not_the_shell,
    type_ahead_is_kept,
    the_terminal_is_restored_however_the_run_ends,
];

pub fn at_prompt() -> Result<Terminal> {
    let mut terminal = Terminal::open(Run::shell())?;
    terminal.expect(PROMPT)?;
    Ok(terminal)
}

fn the_banner_says_what_to_try() -> Result<()> {
    let mut terminal = Terminal::open(Run::shell())?;
    let banner = terminal.expect(PROMPT)?;
    let words = ["4 kernels", "help", "demo"];
    ensure!(words.iter().all(|word| banner.contains(word)), "the banner is:\n{banner}");
    terminal.press("demo; echo status $?\r")?.expect("status 0\n")?;
    terminal.expect(PROMPT)?;
    ensure!(terminal.press("\x04")?.wait()?.success(), "Ctrl-D did not power off");
    Ok(())
}

fn a_program_reads_edited_lines() -> Result<()> {
    let mut terminal = at_prompt()?;
    terminal.press("echo ready; wc -c\r")?.expect("\nready\n")?;
    terminal.press("wrong\x15cafés\x7f\r")?.expect("cafés\x08 \x08\n")?;
    let count = terminal.press("\x04")?.expect("\n")?;
    ensure!(count.trim() == "6", "wc counted {count:?}");
    Ok(())
}

fn ctrl_c_stops_a_command_and_not_the_shell() -> Result<()> {
    let mut terminal = at_prompt()?;
    for command in ["sleep 1000", "on 3 cat | cat"] {
        terminal.press(&format!("echo ready; {command}\r"))?.expect("\nready\n")?;
        terminal.press("\x03")?.expect(PROMPT)?;
        terminal.press("echo status $?\r")?.expect("status 130\n")?;
    }
    Ok(())
}

/// Some keys are typed before the boot, and some while a command runs.
fn type_ahead_is_kept() -> Result<()> {
    let mut terminal = Terminal::open(Run::shell())?;
    terminal.press("echo $((1 + 1))a\recho $((1 + 2))b; sleep 1\r")?.expect("2a\n")?;
    terminal.expect("3b\n")?;
    terminal.press("echo $((1 + 3))c\recho $((1 + ")?.expect("4c\n")?;
    terminal.press("4))d\r")?.expect("5d\n").map(drop)
}

fn the_terminal_is_restored_however_the_run_ends() -> Result<()> {
    for signal in [None, Some(Signal::TERM), Some(Signal::QUIT), Some(Signal::KILL)] {
        let mut terminal = at_prompt()?;
        ensure!(!terminal.is_cooked()?, "the launcher never took the terminal over");
        match signal {
            Some(signal) => terminal.signal(signal)?,
            None => _ = terminal.press("poweroff\r")?,
        }
        terminal.wait()?;
        ensure!(terminal.is_cooked()?, "the terminal stayed raw after {signal:?}");
    }
    Ok(())
}
