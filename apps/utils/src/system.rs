//! `sleep`, `poweroff` and `false`.

use skerry::prelude::*;
use skerry::time::{self, Duration};
use skerry_shell::state::Status;

use crate::invocation::Invocation;

pub fn sleep(invocation: &mut Invocation) -> Result<()> {
    let total = invocation.arguments.operands.iter().try_fold(Duration::ZERO, |total, &operand| {
        duration(operand).map(|duration| total.saturating_add(duration)).ok_or(operand)
    });
    match total {
        Ok(total) => time::sleep(total),
        Err(operand) => {
            invocation.misuse(format_args!("`{operand}` is not a time, such as 2, 0.5 or 1m"))
        }
    }
    Ok(())
}

/// A time too long to count, such as `infinity`, is the longest there is.
pub fn duration(text: &str) -> Option<Duration> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86_400.0)];
    let with_unit =
        units.iter().find_map(|&(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (number, unit_seconds) = with_unit.unwrap_or((text, 1.0));
    let number = number.parse::<f64>().ok().filter(|&number| number >= 0.0)?;
    Some(Duration::try_from_secs_f64(number * unit_seconds).unwrap_or(Duration::MAX))
}

pub fn poweroff(invocation: &mut Invocation) -> Result<()> {
    let operand = invocation.arguments.operands_or("0")[0];
    match operand.parse() {
        Ok(status) => match skerry::system::power_off(status)? {},
        Err(_) => invocation.misuse(format_args!("`{operand}` is not a status from 0 to 255")),
    }
    Ok(())
}

pub fn fail(invocation: &mut Invocation) -> Result<()> {
    invocation.status = Status::FAILURE;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_have_fractions_and_units() {
        assert_eq!(duration(".25"), Some(Duration::from_millis(250)));
        assert_eq!(duration("1.5m"), Some(Duration::from_secs(90)));
        assert_eq!(duration("infinity"), Some(Duration::MAX));
        assert_eq!(["", "-1", "nan", "1ms", "0,5"].map(duration), [None; 5]);
    }
}
