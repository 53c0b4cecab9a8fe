//! Places the labels of a plot's points so that none covers another, or a point.

/// Generous for a 12-pixel sans-serif, whose true widths are the browser's to know.
const CHARACTER: f64 = 7.5;
const LINE: f64 = 16.0;
const MAX_CHARACTERS: usize = 40;

/// A label's middle, and half its width.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    pub x: f64,
    pub y: f64,
    reach: f64,
}

impl Place {
    fn covers(self, other: Self) -> bool {
        (self.x - other.x).abs() < self.reach + other.reach && (self.y - other.y).abs() < LINE
    }
}

/// A long name keeps its end, where paths differ.
pub fn shortened(name: &str) -> String {
    match name.char_indices().nth_back(MAX_CHARACTERS - 1).filter(|(at, _)| *at > 0) {
        Some((at, _)) => format!("…{}", &name[at..]),
        None => name.into(),
    }
}

/// For each `(x, y, label)`, the nearest free line above or below it, between `left` and `right`.
/// When all down to `bottom` are taken, it is one above the plot.
pub fn place(points: &[(f64, f64, String)], [left, right, bottom]: [f64; 3]) -> Vec<Place> {
    let mut taken = Vec::from_iter(points.iter().map(|&(x, y, _)| Place { x, y, reach: 6.0 }));
    for (x, y, label) in points {
        let width = |it: char| if it.len_utf8() > 2 { 2.0 * CHARACTER } else { CHARACTER };
        let reach = label.chars().map(width).sum::<f64>() / 2.0 + 2.0;
        let x = x.min(right - reach).max(left + reach);
        let lines = (1..).flat_map(|away| [-away, away]).map(|away| y + f64::from(away) * LINE);
        let mut places = lines.filter(|y| *y < bottom - LINE / 2.0).map(|y| Place { x, y, reach });
        let free = places.find(|place| !taken.iter().any(|other| other.covers(*place)));
        taken.extend(free);
    }
    taken.split_off(points.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_of_points_in_one_spot_do_not_cover_each_other() {
        let points =
            Vec::from_iter((0..30).map(|at| (400.0 + f64::from(at), 200.0, "θ 0.5".into())));
        let places = place(&points, [56.0, 456.0, 284.0]);
        assert_eq!(places.len(), 30);
        for (index, one) in places.iter().enumerate() {
            assert!(one.x + one.reach <= 456.0 && one.y < 284.0, "{one:?}");
            assert!(!places[..index].iter().any(|other| other.covers(*one)), "{one:?}");
        }
    }
}
