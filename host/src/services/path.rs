//! Puts a policy's path under its service's URL, and nowhere else.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::config::HttpUrl;

const MAX_BYTES: usize = 8 << 10;

/// `path` may have a query, which goes after the URL's own.
pub fn under(base: &HttpUrl, path: &str) -> Result<Url, &'static str> {
    if path.len() > MAX_BYTES || path.contains(char::is_control) {
        return Err("takes a path of one line, and of at most 8 KiB");
    }
    let (path, query) =
        path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
    if path.starts_with("//") || path.contains("://") || climbs(path) {
        return Err("takes only a path under its URL");
    }
    let mut url =
        if path.is_empty() { Url::clone(base) } else { base.under(path.trim_start_matches('/')) };
    let queries = Vec::from_iter(base.query().into_iter().chain(query));
    url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
    Ok(url)
}

/// As any server might read it: decoded once or more, with `\` for `/`, and with `;` ending a segment.
fn climbs(path: &str) -> bool {
    let decoded = |path: &String| {
        Some(percent_decode_str(path).decode_utf8_lossy().into_owned()).filter(|it| it != path)
    };
    let readings = Vec::from_iter(std::iter::successors(Some(path.to_owned()), decoded).take(5));
    let is_dots = |segment: &str| {
        segment.split([';', '\0', '?', '#']).next().is_some_and(|it| it.trim() == "..")
    };
    readings.len() == 5 || readings.iter().any(|path| path.split(['/', '\\']).any(is_dots))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(base: &str, path: &str) -> Option<String> {
        under(&base.parse().expect("it is a URL"), path).ok().map(String::from)
    }

    #[test]
    fn a_path_goes_under_the_url() {
        for (base, path, expected) in [
            ("http://s.test/v1/", "a/b", "http://s.test/v1/a/b"),
            ("http://s.test/v1", "/a b#c", "http://s.test/v1/a%20b%23c"),
            ("http://s.test/v1", "", "http://s.test/v1"),
            ("http://s.test/v1?v=2", "a..b?q=../x", "http://s.test/v1/a..b?v=2&q=../x"),
            ("http://s.test", "@other.test", "http://s.test/@other.test"),
        ] {
            assert_eq!(at(base, path).as_deref(), Some(expected));
        }
    }

    #[test]
    fn no_spelling_climbs_out() {
        let paths = [
            "..",
            "../a",
            "a/../../b",
            "..\\a",
            "%2e%2E/a",
            ".%2e/a",
            "..%2fa",
            "%252e%252e/a",
            "..;/a",
            ".\t./a",
            ".. /a",
            "..%00/a",
            "//other.test/a",
            "http://other.test/",
            "%2525252525252e",
        ];
        for path in paths {
            assert_eq!(at("http://s.test/v1/", path), None, "{path}");
        }
    }
}
