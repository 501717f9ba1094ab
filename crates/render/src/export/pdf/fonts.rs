//! The fonts of a PDF, and the widths of text in them.

use std::cell::RefCell;
use std::collections::BTreeSet;

use ttf_parser::Face;

use crate::export::Outcome;

// The places of the built-in fonts in `Fonts::files`. The added ones follow them.
const REGULAR: usize = 0;
const BOLD: usize = 1;

/// The fonts that the operator adds, for characters that the built-in ones lack.
#[derive(Default)]
pub struct Fonts {
    added: Vec<Vec<u8>>,
}

impl Fonts {
    pub fn add(&mut self, file: Vec<u8>) -> Result<(), &'static str> {
        let is_usable =
            Face::parse(&file, 0).is_ok() && krilla::text::Font::new(file.clone().into(), 0).is_some();
        if !is_usable {
            return Err("it is not a font; give a TrueType or OpenType file");
        }
        self.added.push(file);
        Ok(())
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &[u8]> {
        [dejavu::sans_condensed::regular(), dejavu::sans_condensed::bold()]
            .into_iter()
            .chain(self.added.iter().map(Vec::as_slice))
    }
}

#[derive(Clone, Copy)]
pub(super) struct TextStyle {
    /// The size is in hundredths of a point, as are all lengths.
    pub(super) size: i64,
    pub(super) is_bold: bool,
}

pub(super) fn is_right_to_left(character: char) -> bool {
    matches!(character, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
}

/// Text in one font and one direction.
pub(super) struct Run {
    /// The font's place in [`Fonts::files`].
    pub(super) font: usize,
    pub(super) text: String,
    pub(super) width: i64,
}

/// A character, the font that will show it, and its width there.
struct Glyph {
    character: char,
    font: usize,
    width: i64,
}

/// Measures text, and chooses a font for each character.
pub(super) struct Ruler<'a> {
    faces: Vec<Face<'a>>,
    /// The characters measured so far that no font has.
    pub(super) missing: RefCell<BTreeSet<char>>,
}

impl<'a> Ruler<'a> {
    pub(super) fn new(fonts: &'a Fonts) -> Outcome<Self> {
        let faces = fonts.files().map(|file| Face::parse(file, 0)).collect::<Result<_, _>>()?;
        Ok(Self { faces, missing: RefCell::default() })
    }

    /// Finds the first font that has `character`.
    fn find(&self, character: char, style: TextStyle) -> Option<Glyph> {
        let built_in: &[usize] = if style.is_bold { &[BOLD, REGULAR] } else { &[REGULAR] };
        let added = BOLD + 1..self.faces.len();
        built_in.iter().copied().chain(added).find_map(|font| {
            let face = &self.faces[font];
            let advance = face.glyph_hor_advance(face.glyph_index(character)?)?;
            let width = i64::from(advance) * style.size / i64::from(face.units_per_em());
            Some(Glyph { character, font, width })
        })
    }

    /// Splits `text` wherever its font or its direction changes.
    pub(super) fn runs(&self, text: &str, style: TextStyle) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        for character in text.chars() {
            let found = self.find(character, style).or_else(|| {
                self.missing.borrow_mut().insert(character);
                self.find(char::REPLACEMENT_CHARACTER, style)
            });
            let Some(Glyph { character: shown, font, width }) = found else { continue };

            let is_alike = |run: &Run| {
                run.font == font && run.text.starts_with(is_right_to_left) == is_right_to_left(shown)
            };
            match runs.last_mut().filter(|run| is_alike(run)) {
                Some(run) => {
                    run.text.push(shown);
                    run.width += width;
                }
                None => runs.push(Run { font, text: shown.into(), width }),
            }
        }
        runs
    }

    pub(super) fn width(&self, text: &str, style: TextStyle) -> i64 {
        self.runs(text, style).iter().map(|run| run.width).sum()
    }

    /// Breaks `text` into lines that fit `room`: at spaces or, in a word that is too long, anywhere.
    /// There is always at least one line.
    pub(super) fn wrap(&self, text: &str, style: TextStyle, room: i64) -> Vec<String> {
        let mut lines = Vec::new();
        let mut line = String::new();
        let mut used = 0;
        for word in text.split_inclusive(' ') {
            let word_width = self.width(word.trim_end(), style);
            let pieces: Vec<String> = if word_width > room {
                word.chars().map(String::from).collect()
            } else {
                vec![word.to_owned()]
            };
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
