//! Finds an author's own message, file and line in what a guest has printed before it trapped.

use std::fmt;

use crate::a2a::error::excerpt;

#[derive(Debug, PartialEq)]
pub struct Crash {
    /// `FILE:LINE`.
    place: Option<String>,
    message: String,
    /// Where the words of the language's runtime begin, which tell an author nothing more.
    pub runtime_from: Option<usize>,
}

/// The files that a project has from its template or its build.
const NOT_THE_AUTHORS: [&str; 4] = ["modalgate.", "modalgate/", "bindings/", "node_modules/"];

impl Crash {
    /// The interpreters of JavaScript and Python end with a panic of their own, so Rust comes last.
    pub fn in_output(printed: &str) -> Option<Self> {
        let readers = [javascript, python, go, c, rust];
        let (message, places) = readers.into_iter().find_map(|read| read(printed))?;
        let is_own = |place: &&String| !NOT_THE_AUTHORS.iter().any(|it| place.contains(it));
        let has_interpreter = printed.contains("runtime/src/");
        let panic = printed.rfind("\nthread '").filter(|_| has_interpreter);
        Some(Self {
            place: places.iter().find(is_own).or(places.first()).map(|it| excerpt(it, 200)),
            message: excerpt(message.trim(), 1024),
            runtime_from: panic,
        })
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(formatter, "it trapped at {place}: {}", self.message),
            None => write!(formatter, "it trapped: {}", self.message),
        }
    }
}

/// A message, and the places of its stack with the innermost first.
type Found<'a> = Option<(&'a str, Vec<String>)>;

/// The first two fields of `FILE:LINE:COLUMN`.
fn without_column(place: &str) -> String {
    Vec::from_iter(place.split(':').take(2)).join(":")
}

fn javascript(printed: &str) -> Found<'_> {
    let (_, error) = printed.rsplit_once("Failed to call '")?.1.split_once("': ")?;
    let error = error.split("\nnote: run with").next()?;
    let (message, stack) = error.split_once("\n    at ").unwrap_or((error, ""));
    let places = stack.lines().filter_map(|it| it.rsplit_once('(')?.1.strip_suffix(')'));
    Some((message, places.filter(|it| it.contains(':')).map(without_column).collect()))
}

fn python(printed: &str) -> Found<'_> {
    let (_, traceback) = printed.rsplit_once("Traceback (most recent call last):\n")?;
    let traceback = traceback.split("\nthread '").next()?;
    let frames = traceback.split_inclusive('\n').take_while(|it| it.starts_with(' '));
    // The project's own folder is the first that is mapped.
    let place = |frame: &str| {
        let (file, rest) = frame.trim().strip_prefix("File \"/0/")?.split_once("\", line ")?;
        Some(format!("{file}:{}", rest.split(',').next()?))
    };
    let mut places = Vec::from_iter(frames.clone().filter_map(place));
    places.reverse();
    Some((&traceback[frames.map(str::len).sum()..], places))
}

fn go(printed: &str) -> Found<'_> {
    let (message, stack) = printed.rsplit_once("panic: ")?.1.split_once("\n\ngoroutine ")?;
    let files = stack.lines().filter_map(|it| it.strip_prefix("\tpolicy/")?.split(' ').next());
    Some((message, files.map(String::from).collect()))
}

fn c(printed: &str) -> Found<'_> {
    let line = printed.lines().rfind(|it| it.starts_with("Assertion failed: "))?;
    let (message, place) = line.strip_suffix(')')?.rsplit_once(" (")?;
    let (file, line) = (place.split(':').next()?, place.rsplit(' ').next()?);
    Some((message, vec![format!("{}:{line}", file.trim_start_matches("./"))]))
}

fn rust(printed: &str) -> Found<'_> {
    let (place, message) = printed.rsplit_once("panicked at ")?.1.split_once(":\n")?;
    Some((message.split("\nnote: run with").next()?, vec![without_column(place)]))
}
