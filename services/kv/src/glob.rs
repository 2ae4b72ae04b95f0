//! Redis's patterns: `*`, `?`, `[a-z]`, `[^a]`, and `\` to take the next byte as it is.

pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    if text.is_empty() {
        return pattern.is_empty();
    }
    // Only the last star ever has to take more, so the time is never exponential.
    let mut retry = None;
    loop {
        match (pattern, text) {
            ([b'*'], _) | ([], []) => return true,
            ([b'*', rest @ ..], _) => (pattern, retry) = (rest, Some((rest, text))),
            (_, [byte, more @ ..]) if let Some(rest) = match_byte(pattern, *byte) => {
                (pattern, text) = (rest, more);
            }
            _ => {
                let Some((rest, [_, more @ ..])) = retry else { return false };
                (pattern, text, retry) = (rest, more, Some((rest, more)));
            }
        }
    }
}

/// As [`matches`], for `KEYS` and `SCAN`, whose lone star also finds the empty name.
pub fn selects(pattern: &[u8], name: &[u8]) -> bool {
    pattern == b"*" || matches(pattern, name)
}

/// The rest of the pattern, if its start matches `byte`.
fn match_byte(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (found, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = match_class(class, byte);
            (!found, rest)
        }
        [b'[', class @ ..] => match_class(class, byte),
        [b'\\', wanted, rest @ ..] | [wanted, rest @ ..] => (*wanted == byte, rest),
    };
    found.then_some(rest)
}

fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (one, other, len) = match *class {
            [] => return (found, class),
            [b']', ..] => return (found, &class[1..]),
            [b'\\', wanted, ..] => (wanted, wanted, 2),
            [one, b'-', other, ..] => (one, other, 3),
            [wanted, ..] => (wanted, wanted, 1),
        };
        // Redis compares them as signed bytes.
        let [one, other, byte] = [one, other, byte].map(u8::cast_signed);
        found |= (one.min(other)..=one.max(other)).contains(&byte);
        class = &class[len..];
    }
}
