//! The fonts of a PDF, and the widths of text in them.

use std::cell::RefCell;
use std::collections::BTreeSet;

use ttf_parser::Face;

use crate::export::Outcome;

const REGULAR: usize = 0;
const BOLD: usize = 1;

/// Those that the operator adds, for characters that the built-in ones lack.
#[derive(Default)]
pub struct Fonts(Vec<Vec<u8>>);

impl Fonts {
    pub fn add(&mut self, file: Vec<u8>) -> Result<(), &'static str> {
        let is_usable =
            Face::parse(&file, 0).is_ok() && krilla::text::Font::new(file.clone().into(), 0).is_some();
        is_usable.then(|| self.0.push(file)).ok_or("it is not a font; give a TrueType or OpenType file")
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &[u8]> {
        [dejavu::sans_condensed::regular(), dejavu::sans_condensed::bold()]
            .into_iter()
            .chain(self.0.iter().map(Vec::as_slice))
    }
}

/// Lengths are in hundredths of a point.
#[derive(Clone, Copy)]
pub(super) struct Type {
    pub(super) size: i64,
    pub(super) is_bold: bool,
}

pub(super) fn is_right_to_left(character: char) -> bool {
    matches!(character, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
}

/// Text in one font and one direction.
pub(super) struct Run {
    pub(super) font: usize,
    pub(super) text: String,
    pub(super) width: i64,
}

pub(super) struct Ruler<'a> {
    faces: Vec<Face<'a>>,
    pub(super) missing: RefCell<BTreeSet<char>>,
}

impl<'a> Ruler<'a> {
    pub(super) fn new(fonts: &'a Fonts) -> Outcome<Self> {
        let faces = fonts.files().map(|file| Face::parse(file, 0)).collect::<Result<_, _>>()?;
        Ok(Self { faces, missing: RefCell::default() })
    }

    /// The first font that has `character`, and its width there.
    fn find(&self, character: char, style: Type) -> Option<(usize, char, i64)> {
        let order =
            style.is_bold.then_some(BOLD).into_iter().chain([REGULAR]).chain(BOLD + 1..self.faces.len());
        order.map(|font| (font, &self.faces[font])).find_map(|(font, face)| {
            let advance = face.glyph_hor_advance(face.glyph_index(character)?)?;
            Some((font, character, i64::from(advance) * style.size / i64::from(face.units_per_em())))
        })
    }

    pub(super) fn runs(&self, text: &str, style: Type) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        for character in text.chars() {
            let found = self.find(character, style).or_else(|| {
                self.missing.borrow_mut().insert(character);
                self.find(char::REPLACEMENT_CHARACTER, style)
            });
            let Some((font, shown, width)) = found else { continue };
            match runs.last_mut().filter(|run| {
                run.font == font && run.text.starts_with(is_right_to_left) == is_right_to_left(shown)
            }) {
                Some(run) => {
                    run.text.push(shown);
                    run.width += width;
                }
                None => runs.push(Run { font, text: shown.into(), width }),
            }
        }
        runs
    }

    pub(super) fn width(&self, text: &str, style: Type) -> i64 {
        self.runs(text, style).iter().map(|run| run.width).sum()
    }

    /// At spaces or, for a word that is too long, anywhere. There is always a line.
    pub(super) fn wrap(&self, text: &str, style: Type, room: i64) -> Vec<String> {
        let (mut lines, mut line, mut used) = (Vec::new(), String::new(), 0);
        for word in text.split_inclusive(' ') {
            let fitted = self.width(word.trim_end(), style);
            let pieces: Vec<String> =
                if fitted > room { word.chars().map(String::from).collect() } else { vec![word.to_owned()] };
            for piece in pieces {
                if used > 0 && used + self.width(piece.trim_end(), style) > room {
                    lines.push(std::mem::take(&mut line));
                    used = 0;
                }
                used += self.width(&piece, style);
                line += &piece;
            }
        }
        lines.push(line);
        lines
    }
}
