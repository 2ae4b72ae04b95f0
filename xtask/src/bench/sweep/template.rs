//! Arguments with `{NAME}` where a parameter's value goes.

use skerry_cli::Mistake;

use super::syntax::{Checked, Name};

pub struct Template<'a>(Vec<Piece<'a>>);

enum Piece<'a> {
    Text(&'a str),
    Parameter(&'a str),
}

impl<'a> Template<'a> {
    pub const BRACES: &'static str = "for a brace itself, write `{{` or `}}`";

    pub fn parse(argument: &'a Name) -> Checked<Self> {
        let (mut pieces, mut rest) = (Vec::new(), argument.get_ref().as_str());
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            pieces.push(Piece::Text(&rest[..at]));
            let piece;
            (piece, rest) = match (after.strip_prefix(brace), after.split_once('}')) {
                (Some(rest), _) => (Piece::Text(brace), rest),
                (None, Some((name, rest))) if brace == "{" => (Piece::Parameter(name), rest),
                _ => {
                    let mistake = Mistake::at(argument, format!("a `{brace}` has no partner"));
                    return Err(mistake.advise(Self::BRACES));
                }
            };
            pieces.push(piece);
        }
        pieces.push(Piece::Text(rest));
        Ok(Self(pieces))
    }

    pub fn parameters(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter_map(|piece| match *piece {
            Piece::Parameter(name) => Some(name),
            Piece::Text(_) => None,
        })
    }

    pub fn fill(&self, value: impl Fn(&str) -> String) -> String {
        let fill = |piece: &Piece| match *piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Parameter(name) => value(name),
        };
        self.0.iter().map(fill).collect()
    }
}
