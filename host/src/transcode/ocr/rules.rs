//! Takes underlines, and the lines of tables and of forms' boxes, out of an ink map.

use image::GrayImage;

use super::ink::MARK;

/// The map is upright, and its letters have this `size`. A letter that crosses a line keeps its stroke.
pub fn removed(ink: &GrayImage, size: f32) -> GrayImage {
    let (width, height, mut cleared) = (ink.width() as usize, ink.height() as usize, ink.clone());
    let thickness = (size / 5.0).ceil().max(2.0) as usize + 2;
    let is_mark = |at: usize| ink.as_raw().get(at).is_some_and(|it| *it < MARK);
    let mut is_ruled = vec![false; width * height];
    let rows = (0..height).map(|y| (y * width, width, 1, width, 3.0 * size));
    let columns = (0..width).map(|x| (x, height, width, 1, 1.7 * size));
    for (first, length, along, across, shortest) in rows.chain(columns) {
        let is_thin = |at: &usize| {
            let steps = || (1..=thickness).map(|it| it * across);
            let after = steps().take_while(|by| is_mark(at + by)).count();
            after + steps().take_while(|by| is_mark(at.wrapping_sub(*by))).count() < thickness
        };
        let mut start = 0;
        for end in (0..=length).filter(|at| *at == length || !is_mark(first + at * along)) {
            let run = std::mem::replace(&mut start, end + 1)..end;
            if run.len() as f32 <= shortest {
                continue;
            }
            let pixels = run.map(|it| first + it * along);
            // Neither line is thin where two of them meet.
            for at in pixels.filter(|at| std::mem::replace(&mut is_ruled[*at], true) || is_thin(at))
            {
                // Its blurred edges go too.
                let edges = [1, 2]
                    .into_iter()
                    .flat_map(|by| [at.wrapping_sub(by * across), at + by * across]);
                for at in edges.filter(|it| !is_mark(*it)).chain([at]) {
                    cleared.as_mut().get_mut(at).into_iter().for_each(|it| *it = 255);
                }
            }
        }
    }
    cleared
}
