//! The rectangles around what a PDF's page draws.

use pdf_oxide::content::Matrix;

use super::crop::{self, Crop};

/// In points. A picture is not hidden by a line or an edge that is thinner than this.
pub const SLIVER: f32 = 4.0;

/// Its left, bottom, right and top.
pub type Rectangle = [f32; 4];

pub const EVERYWHERE: Rectangle = [f32::MIN, f32::MIN, f32::MAX, f32::MAX];

pub fn holds(outer: &Rectangle, inner: &Rectangle) -> bool {
    (0..2).all(|at| outer[at] <= inner[at] + SLIVER && inner[at + 2] <= outer[at + 2] + SLIVER)
}

pub fn overlap(one: &Rectangle, other: &Rectangle) -> Rectangle {
    [one[0].max(other[0]), one[1].max(other[1]), one[2].min(other[2]), one[3].min(other[3])]
}

/// The upright one around a rectangle that the `matrix` places.
pub fn placed(matrix: &Matrix, [x, y, width, height]: [f32; 4]) -> Rectangle {
    let corners = [(x, y), (x + width, y), (x, y + height), (x + width, y + height)];
    let corners =
        corners.map(|(x, y)| matrix.transform_point(x, y)).map(|it| [it.x, it.y, it.x, it.y]);
    corners.into_iter().fold(corners[0], hull)
}

/// What is cut off the picture that the `matrix` places, if only `shown` can be seen. None if all of it is.
pub fn crop_to([left, bottom, right, top]: Rectangle, matrix: &Matrix) -> Option<Crop> {
    let (Matrix { a, b, c, d, e, f }, area) = (*matrix, matrix.determinant());
    let back = Matrix { a: d / area, b: -b / area, c: -c / area, d: a / area, e: 0.0, f: 0.0 };
    let kept = placed(&back, [left - e, bottom - f, right - left, top - bottom]);
    (left < right && bottom < top)
        .then(|| crop::of_shares([kept[0], 1.0 - kept[3], 1.0 - kept[2], kept[1]]))
}

pub fn hull(one: Rectangle, other: Rectangle) -> Rectangle {
    [one[0].min(other[0]), one[1].min(other[1]), one[2].max(other[2]), one[3].max(other[3])]
}

#[derive(Default)]
pub struct Path {
    /// The rectangle around each of its outlines.
    pub pieces: Vec<Rectangle>,
    /// A curve counts as many.
    pub corners: usize,
}

impl Path {
    pub fn extend(&mut self, to: Rectangle, is_curved: bool) {
        self.pieces.last_mut().into_iter().for_each(|last| *last = hull(*last, to));
        self.corners += if is_curved { 5 } else { 1 };
    }
}
