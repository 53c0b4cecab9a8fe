//! The words in a file, each with the place or the time at which it lies.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::a2a::media::Mask;

/// What stands in a text for a mask that names nothing else.
const PLACEHOLDER: &str = "[masked]";

/// How far a box reaches beyond its words, as a share of their height.
#[cfg(feature = "media")]
const MARGIN: f32 = 0.2;

#[derive(Default, Serialize, Deserialize)]
pub struct Words {
    pub text: String,
    /// In the order of the text. What has no place, such as a link's address, is only there.
    pub list: Vec<Word>,
}

#[derive(Serialize, Deserialize)]
pub struct Word {
    pub span: Range<usize>,
    pub place: Place,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Plain,
    /// It repeats a word that the page has at this place.
    Copy,
    /// A form's answer that the PDF leaves to its viewer to draw.
    Undrawn,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Area(Area),
    /// In seconds.
    Time(Range<f32>),
}

/// A rectangle on a page, measured from the top left corner along and across its own text.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Area {
    pub page: usize,
    /// In radians, clockwise from upright.
    pub angle: f32,
    pub along: Range<f32>,
    pub across: Range<f32>,
}

impl Words {
    pub fn without_places(text: String) -> Self {
        Self { text, list: Vec::new() }
    }

    /// Its memory.
    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.list[..])
    }

    /// The text with each mask's placeholder in place of its range. `masks` are in order and apart.
    pub fn masked_text(&self, masks: &[Mask]) -> String {
        let (mut text, mut copied) = (String::with_capacity(self.text.len()), 0);
        for mask in masks {
            text.extend([&self.text[copied..mask.0], placeholder(mask)]);
            copied = mask.1;
        }
        text + &self.text[copied..]
    }
}

#[cfg(not(feature = "media"))]
impl Words {
    /// Without decoders, no word has a place.
    pub fn with_covered(&self, masks: &[Mask]) -> Vec<Mask> {
        masks.to_vec()
    }
}

pub fn placeholder(mask: &Mask) -> &str {
    mask.2.as_deref().unwrap_or(PLACEHOLDER)
}

#[cfg(feature = "media")]
impl Words {
    /// Adds a word after `gap`, or only the word if it is the first.
    pub fn push(&mut self, gap: &str, word: &str, place: Place, role: Role) {
        self.push_text(gap, word);
        self.list.push(Word { span: self.text.len() - word.len()..self.text.len(), place, role });
    }

    /// The same for what has no place.
    pub fn push_text(&mut self, gap: &str, text: &str) {
        self.text.extend([if self.text.is_empty() { "" } else { gap }, text]);
    }

    /// The index of the first mask that touches each word.
    pub fn masks_of<'a>(&'a self, masks: &'a [Mask]) -> impl Iterator<Item = Option<usize>> + 'a {
        self.list.iter().map(|Word { span, .. }| {
            let first = masks.partition_point(|mask| mask.1 <= span.start);
            masks.get(first).filter(|mask| mask.0 < span.end).map(|_| first)
        })
    }

    /// What must be covered. Neighbours share a place, so that nothing which was not read stays between them.
    pub fn places(&self, masks: &[Mask]) -> Vec<Place> {
        let (mut places, mut last_end) = (Vec::<Place>::new(), None);
        for (word, mask) in self.list.iter().zip(self.masks_of(masks)) {
            let is_next =
                last_end.is_some_and(|end| !self.text[end..word.span.start].contains('\n'));
            last_end = mask.map(|_| word.span.end);
            let joined = places.last().filter(|_| is_next).and_then(|it| it.joined(&word.place));
            match (mask, joined, places.last_mut()) {
                (None, ..) => {}
                (_, Some(joined), Some(last)) => *last = joined,
                _ => places.push(word.place.clone()),
            }
        }
        places
    }

    /// The boxes for these masks.
    pub fn boxes(&self, masks: &[Mask]) -> Vec<Area> {
        self.places(masks).iter().filter_map(Place::area).map(|it| it.padded(MARGIN)).collect()
    }

    /// Adds a mask for each other word that lies under their boxes, such as a second reading of a value.
    pub fn with_covered(&self, masks: &[Mask]) -> Vec<Mask> {
        let mut areas = Vec::from_iter(self.places(masks).iter().filter_map(Place::area).cloned());
        areas.sort_by_key(|it| it.page);
        let is_covered = |word: &Area| {
            let on_page = areas[areas.partition_point(|it| it.page < word.page)..].iter();
            on_page.take_while(|it| it.page == word.page).any(|it| it.contains(word.centre()))
        };
        let others = self.list.iter().zip(self.masks_of(masks)).filter(|(_, mask)| mask.is_none());
        let covered = others.filter(|(word, _)| word.place.area().is_some_and(is_covered));
        let added = covered.map(|(it, _)| Mask(it.span.start, it.span.end, Some(String::new())));
        Mask::in_order(masks.iter().cloned().chain(added).collect())
    }
}

#[cfg(feature = "media")]
impl Place {
    pub fn area(&self) -> Option<&Area> {
        if let Self::Area(area) = self { Some(area) } else { None }
    }

    fn joined(&self, next: &Self) -> Option<Self> {
        match (self, next) {
            (Self::Time(one), Self::Time(next)) => Some(Self::Time(hull(one, next))),
            (Self::Area(one), Self::Area(next)) => {
                let is_near = next.along.start - one.along.end < 3.0 * one.height();
                (is_near && one.is_level_with(next)).then(|| Self::Area(one.joined(next)))
            }
            _ => None,
        }
    }
}

#[cfg(feature = "media")]
impl Area {
    pub fn height(&self) -> f32 {
        self.across.end - self.across.start
    }

    /// On the page, the point that lies this far along and across.
    pub fn point(&self, along: f32, across: f32) -> (f32, f32) {
        let (sine, cosine) = self.angle.sin_cos();
        (along * cosine - across * sine, along * sine + across * cosine)
    }

    pub fn centre(&self) -> (f32, f32) {
        let middle = |it: &Range<f32>| (it.start + it.end) / 2.0;
        self.point(middle(&self.along), middle(&self.across))
    }

    pub fn corners(&self) -> [(f32, f32); 4] {
        let Self { along, across, .. } = self;
        [
            self.point(along.start, across.start),
            self.point(along.end, across.start),
            self.point(along.end, across.end),
            self.point(along.start, across.end),
        ]
    }

    pub fn contains(&self, (x, y): (f32, f32)) -> bool {
        let (sine, cosine) = self.angle.sin_cos();
        self.along.contains(&(x * cosine + y * sine))
            && self.across.contains(&(y * cosine - x * sine))
    }

    /// Whether the two could stand in one line of text.
    pub fn is_level_with(&self, other: &Self) -> bool {
        (self.page, self.angle) == (other.page, other.angle)
            && self.across.start < other.across.end
            && other.across.start < self.across.end
    }

    /// The least one at this angle that holds all the points.
    pub fn around(page: usize, angle: f32, points: impl Iterator<Item = (f32, f32)>) -> Self {
        let ((sine, cosine), nothing) = (angle.sin_cos(), f32::INFINITY..f32::NEG_INFINITY);
        points.fold(
            Self { page, angle, along: nothing.clone(), across: nothing },
            |area, (x, y)| {
                let (along, across) = (x * cosine + y * sine, y * cosine - x * sine);
                area.joined(&Self { page, angle, along: along..along, across: across..across })
            },
        )
    }

    /// `other` has the same angle.
    pub fn joined(&self, other: &Self) -> Self {
        let (along, across) = (hull(&self.along, &other.along), hull(&self.across, &other.across));
        Self { along, across, ..*self }
    }

    /// By a share of its shorter side.
    pub fn padded(&self, share: f32) -> Self {
        self.grown(self.height().min(2.0 * (self.along.end - self.along.start)) * share)
    }

    pub fn grown(&self, by: f32) -> Self {
        let grow = |it: &Range<f32>| it.start - by..it.end + by;
        Self { along: grow(&self.along), across: grow(&self.across), ..*self }
    }

    pub fn scaled(&self, by: f32) -> Self {
        let scale = |it: &Range<f32>| it.start * by..it.end * by;
        Self { along: scale(&self.along), across: scale(&self.across), ..*self }
    }

    /// Gives every pixel in it this colour.
    pub fn paint<I: image::GenericImage>(&self, image: &mut I, colour: I::Pixel) {
        let upright = Self::around(self.page, 0.0, self.corners().into_iter());
        let pixels = |it: &Range<f32>, most: u32| it.start as u32..(it.end.ceil() as u32).min(most);
        for y in pixels(&upright.across, image.height()) {
            for x in pixels(&upright.along, image.width()) {
                if self.angle == 0.0 || self.contains((x as f32 + 0.5, y as f32 + 0.5)) {
                    image.put_pixel(x, y, colour);
                }
            }
        }
    }
}

#[cfg(feature = "media")]
fn hull(one: &Range<f32>, other: &Range<f32>) -> Range<f32> {
    one.start.min(other.start)..one.end.max(other.end)
}
