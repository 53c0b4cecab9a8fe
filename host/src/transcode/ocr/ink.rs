//! What stands out from its background in a picture, and in which direction it runs.

use std::f32::consts::{FRAC_PI_2, PI};

use image::{DynamicImage, GrayImage, Luma};

use crate::transcode::words::Area;

/// The background is the median of a square of this many cells to a side.
const WINDOW: u32 = 9;

/// In an ink map, a pixel that is darker than this is part of a mark.
pub const MARK: u8 = 190;

/// In pixels. Tesseract reads no smaller letter.
const SMALLEST_LETTER: u32 = 9;

/// In pixels, the size of letter that tesseract reads best.
const GOOD_LETTER: f32 = 18.0;
const MOST_PIXELS: f32 = 12e6;

/// About how many pixels decide the direction.
const SAMPLES: usize = 20_000;

/// The directions that are tried in half a turn.
const STEPS: usize = 360;

/// Dark where the picture differs from its surroundings. So light text reads like dark text, and neither a
/// shadow nor a coloured panel matters.
pub fn map(grey: &GrayImage) -> GrayImage {
    let (width, height) = grey.dimensions();
    let cell = ((f64::from(width) * f64::from(height)).sqrt() as u32 / 200).max(6);
    // One pixel stands for each cell. Their means would take dense print for a grey background.
    let cells = GrayImage::from_fn(width.div_ceil(cell), height.div_ceil(cell), |x, y| {
        let within = |at: u32, shift: u32, most: u32| (at * cell + shift % cell).min(most - 1);
        grey[(within(x, y, width), within(y, x, height))]
    });
    let (mut window, reach) = (Vec::new(), WINDOW / 2);
    let background = GrayImage::from_fn(cells.width(), cells.height(), |x, y| {
        let near = |at: u32, most: u32| {
            at.saturating_sub(reach) as usize..(at + reach + 1).min(most) as usize
        };
        window.clear();
        for row in near(y, cells.height()) {
            window.extend(&cells.as_raw()[row * cells.width() as usize..][near(x, cells.width())]);
        }
        let middle = window.len() / 2;
        Luma([*window.select_nth_unstable(middle).1])
    });
    let (across, down) =
        (cells.width() as f32 / width as f32, cells.height() as f32 / height as f32);
    let mut ink = grey.clone();
    // The background changes slowly, so a few pixels in a row can share one sample of it.
    for (y, row) in ink.chunks_mut(width as usize).enumerate() {
        for (index, run) in row.chunks_mut(3).enumerate() {
            let behind =
                sample(&background, (3.0 * index as f32 + 1.5) * across, (y as f32 + 0.5) * down);
            run.iter_mut().for_each(|it| *it = 255 - it.abs_diff(behind).saturating_mul(2));
        }
    }
    ink
}

/// The ink `map` of a picture's grey, and what differs in red or in blue. Two colours may be equally bright.
pub fn with_colours(mut map: GrayImage, image: &DynamicImage) -> GrayImage {
    let colours =
        image.as_rgb8().filter(|it| it.pixels().any(|it| it[0] != it[2] || it[0] != it[1]));
    for (colours, channel) in colours.into_iter().flat_map(|it| [(it, 0), (it, 2)]) {
        let plane = colours.pixels().map(|it| it[channel]).collect();
        let plane =
            GrayImage::from_raw(map.width(), map.height(), plane).expect("it has the same size");
        map.iter_mut().zip(self::map(&plane).iter()).for_each(|(all, own)| *all = (*all).min(*own));
    }
    map
}

/// The marks in an ink map that have the size of a letter.
pub struct Letters {
    pub count: usize,
    /// The longer side of each.
    sizes: Vec<u32>,
    /// Some of their pixels.
    points: Vec<(f32, f32)>,
    /// The corners of a box around each.
    corners: Vec<(f32, f32)>,
}

impl Letters {
    pub fn in_map(ink: &GrayImage) -> Self {
        let (width, height) = ink.dimensions();
        let largest = (width.max(height) / 3).max(200);
        let mut is_mark = Vec::from_iter(ink.iter().map(|it| *it < MARK));
        let share = SAMPLES as f32 / is_mark.iter().filter(|it| **it).count().max(1) as f32;
        let mut letters =
            Self { count: 0, sizes: Vec::new(), points: Vec::new(), corners: Vec::new() };
        // The points are shaken, or the rows of pixels would themselves pass for lines of text.
        let (mut random, mut unvisited) = (fastrand::Rng::with_seed(0), Vec::new());
        for start in 0..is_mark.len() as u32 {
            if !std::mem::take(&mut is_mark[start as usize]) {
                continue;
            }
            let (before, mut left, mut right, mut bottom) = (letters.points.len(), width, 0, 0);
            unvisited.push(start);
            while let Some(at) = unvisited.pop() {
                let (x, y) = (at % width, at / width);
                (left, right, bottom) = (left.min(x), right.max(x + 1), bottom.max(y + 1));
                if random.f32() < share {
                    letters.points.push((x as f32 + random.f32(), y as f32 + random.f32()));
                }
                let near = [(x.wrapping_sub(1), y), (x + 1, y), (x, y.wrapping_sub(1)), (x, y + 1)];
                let near = near.into_iter().filter(|(x, y)| *x < width && *y < height);
                let near = near.map(|(x, y)| y * width + x);
                unvisited.extend(near.filter(|at| std::mem::take(&mut is_mark[*at as usize])));
            }
            let top = start / width;
            if (SMALLEST_LETTER..largest).contains(&(right - left).max(bottom - top)) {
                let corners = [(left, top), (right, top), (left, bottom), (right, bottom)];
                letters.corners.extend(corners.map(|(x, y)| (x as f32, y as f32)));
                letters.sizes.push((right - left).max(bottom - top));
                letters.count += 1;
            } else {
                letters.points.truncate(before);
            }
        }
        letters.sizes.sort_unstable();
        letters
    }

    /// Their usual size, in pixels.
    pub fn size(&self) -> f32 {
        self.sizes.get(self.count / 2).map_or(GOOD_LETTER, |it| *it as f32)
    }

    /// By how much a `frame` around them is enlarged, since small print is misread.
    pub fn zoom(&self, frame: &Area) -> f32 {
        let pixels = (frame.along.end - frame.along.start) * frame.height();
        Some((GOOD_LETTER / self.size()).min((MOST_PIXELS / pixels).sqrt()))
            .filter(|it| *it > 1.25)
            .unwrap_or(1.0)
    }

    /// The four directions at right angles to the lines that they form, with the likeliest first.
    pub fn directions(&self) -> [f32; 4] {
        let angle = |step: usize| step as f32 * PI / STEPS as f32;
        let scores = Vec::from_iter((0..STEPS).map(|step| self.sharpness(angle(step))));
        let best = (0..STEPS).max_by_key(|step| scores[*step]).unwrap_or_default();
        // Columns make lines too, so the direction nearer to upright has the benefit of the doubt.
        let other = (best + STEPS / 2) % STEPS;
        let is_steep = (STEPS / 4..STEPS * 3 / 4).contains(&best);
        let first = if is_steep && scores[other] * 3 > scores[best] { other } else { best };
        let first = angle(first) - if first > STEPS / 2 { PI } else { 0.0 };
        // Turning a picture blurs it, and tesseract copes with a slight tilt.
        let square = (first / FRAC_PI_2).round() * FRAC_PI_2;
        let first = if (first - square).abs() < 1.2_f32.to_radians() { square } else { first };
        [0.0, PI, FRAC_PI_2, -FRAC_PI_2].map(|turn| first + turn)
    }

    /// How sharply the amount of ink changes across lines that run at this angle.
    fn sharpness(&self, angle: f32) -> u64 {
        const BAND: f32 = 4.0;
        let (sine, cosine) = angle.sin_cos();
        let reach = self.points.iter().fold(0.0_f32, |most, (x, y)| most.max(x + y)) + BAND;
        let mut bands = vec![0_u64; (2.0 * reach / BAND) as usize + 2];
        for (x, y) in &self.points {
            bands[((y * cosine - x * sine + reach) / BAND) as usize] += 1;
        }
        bands.windows(2).map(|pair| pair[0].abs_diff(pair[1]).pow(2)).sum()
    }

    /// Where they all lie, with room around them.
    pub fn frame(&self, angle: f32) -> Area {
        Area::around(0, angle, self.corners.iter().copied()).grown(24.0)
    }
}

/// The part of a picture in `frame`, enlarged, and turned so that text which runs along that is upright.
pub fn turned(image: &GrayImage, frame: &Area, zoom: f32) -> GrayImage {
    let (width, height) = (frame.along.end - frame.along.start, frame.height());
    let (left, top) = frame.point(frame.along.start, frame.across.start);
    let (sine, cosine) = frame.angle.sin_cos();
    GrayImage::from_fn((width * zoom) as u32, (height * zoom) as u32, |x, y| {
        let (x, y) = ((x as f32 + 0.5) / zoom, (y as f32 + 0.5) / zoom);
        Luma([sample(image, left + x * cosine - y * sine, top + x * sine + y * cosine)])
    })
}

/// Between the four nearest pixels. Beyond an edge, the edge goes on.
fn sample(image: &GrayImage, x: f32, y: f32) -> u8 {
    let (width, height) = (image.width() as usize, image.height() as usize);
    let (x, y) =
        ((x - 0.5).clamp(0.0, (width - 1) as f32), (y - 0.5).clamp(0.0, (height - 1) as f32));
    let (left, top) = (x as usize, y as usize);
    let (right, bottom) = ((left + 1).min(width - 1), (top + 1).min(height - 1));
    let row = |row: usize| {
        let [one, next] = [left, right].map(|at| f32::from(image.as_raw()[row * width + at]));
        one + (next - one) * (x - left as f32)
    };
    let upper = row(top);
    (upper + (row(bottom) - upper) * (y - top as f32) + 0.5) as u8
}
