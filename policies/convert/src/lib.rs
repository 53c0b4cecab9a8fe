//! The `convert` and `max_side` settings, which two bundled policies share.

use std::num::NonZero;

use serde_json::{Map, json};

#[derive(Clone, Copy)]
pub struct Settings {
    /// Whether a file that the agent does not accept is converted to a format that it does.
    pub convert: bool,
    /// The longest side, in pixels, of a picture that goes natively.
    pub max_side: Option<NonZero<u32>>,
}

impl Settings {
    /// The format in which a part is to go, if not as it is. `conversions` asks the host.
    pub fn format(
        self,
        is_picture: bool,
        is_accepted: bool,
        input_modes: &[String],
        conversions: impl FnOnce() -> Vec<String>,
    ) -> Option<String> {
        let is_wanted =
            if is_accepted { is_picture && self.max_side.is_some() } else { self.convert };
        let takes = |format: &String| {
            let any_picture = ["*", "*/*", "image/*", "image", "vision"];
            input_modes
                .iter()
                .any(|mode| mode == format || (is_picture && any_picture.contains(&&**mode)))
        };
        is_wanted.then(conversions)?.into_iter().find(takes)
    }

    /// A plan's options, from the format of each part.
    pub fn options(self, formats: &[Option<String>]) -> Option<String> {
        let entry = |(index, format): (usize, &Option<String>)| {
            let format = format.as_ref()?;
            let max_side = self.max_side.filter(|_| format.starts_with("image/"));
            Some((index.to_string(), json!({ "mediaType": format, "maxSide": max_side })))
        };
        let convert = Map::from_iter(formats.iter().enumerate().filter_map(entry));
        (!convert.is_empty()).then(|| json!({ "convert": convert }).to_string())
    }
}

/// How badly an agent suits a message: the parts that cannot stay native, then those that it does
/// not accept as they are.
pub fn misfits(accepts: &[bool], formats: &[Option<String>]) -> (usize, usize) {
    let unaccepted = || accepts.iter().zip(formats).filter(|(accepted, _)| !**accepted);
    (unaccepted().filter(|(_, format)| format.is_none()).count(), unaccepted().count())
}
