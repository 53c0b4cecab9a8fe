//! Writes equations as linear text. The library for Office files would run their symbols together, so that ¾
//! became 34.

use roxmltree::{Document, Node};

use super::styles::{attribute, is};
use super::wording::unreadable;
use crate::transcode::error::Error;

/// A part of an Office file, with each equation as one run of text.
pub fn linearised(xml: &str) -> Result<String, Error> {
    let (document, mut output, mut done) =
        (Document::parse(xml).map_err(unreadable)?, String::new(), 0);
    for equation in document.descendants().filter(|it| is(it, "oMath")) {
        let Some((first, last)) = equation.first_child().zip(equation.last_child()) else {
            continue;
        };
        let prefix = equation.tag_name().namespace().and_then(|it| equation.lookup_prefix(it));
        let (Some(m), true) = (prefix, first.range().start >= done) else { continue };
        // The library also runs together the equations of one paragraph, and a number that stands before one.
        let before =
            equation.prev_sibling_element().and_then(|it| it.descendants().rfind(Node::is_text));
        let is_joined =
            before.and_then(|it| it.text()).is_some_and(|it| it.ends_with(char::is_numeric))
                || equation.prev_sibling_element().is_some_and(|it| is(&it, "oMath"));
        let text = format!("{}{}", if is_joined { " " } else { "" }, row(equation));
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        output += &xml[done..first.range().start];
        output += &format!(r#"<{m}:r><{m}:t xml:space="preserve">{text}</{m}:t></{m}:r>"#);
        done = last.range().end;
    }
    Ok(output + &xml[done..])
}

/// An equation in MathML, as OpenDocument files hold them.
pub fn of_mathml(node: Node<'_, '_>) -> String {
    let terms = Vec::from_iter(node.children().filter(Node::is_element).map(of_mathml));
    let group = |at: usize| grouped(terms.get(at).cloned().unwrap_or_default());
    match node.tag_name().name() {
        "annotation" | "annotation-xml" | "mphantom" => String::new(),
        _ if terms.is_empty() => node.text().unwrap_or_default().trim().into(),
        "mfrac"
            if attribute(node, "linethickness")
                .is_some_and(|it| it.trim_end_matches(char::is_alphabetic) == "0") =>
        {
            format!("{} over {}", group(0), group(1))
        }
        "menclose" if attribute(node, "notation").is_some_and(|it| it.contains("strike")) => {
            format!("~~{}~~", terms.join(" "))
        }
        "mmultiscripts" => {
            format!("{} (with the indices {})", group(0), terms[1..].join(" ").trim())
        }
        "mfrac" => format!("{}/{}", group(0), group(1)),
        "msup" | "mover" => format!("{}^{}", group(0), group(1)),
        "msub" | "munder" => format!("{}_{}", group(0), group(1)),
        "msubsup" | "munderover" => format!("{}_{}^{}", group(0), group(1), group(2)),
        "msqrt" => format!("√{}", grouped(terms.join(" "))),
        "mroot" => format!("{}^(1/{})", group(0), group(1)),
        "mfenced" => {
            let [open, close] =
                [("open", "("), ("close", ")")].map(|it| attribute(node, it.0).unwrap_or(it.1));
            format!("{open}{}{close}", terms.join(", "))
        }
        "mtr" => terms.join(", "),
        "mtable" => format!("[{}]", terms.join("; ")),
        _ => terms.iter().fold(String::new(), |text, term| {
            let touches =
                text.ends_with(char::is_alphanumeric) && term.starts_with(char::is_alphanumeric);
            text + if touches { " " } else { "" } + term
        }),
    }
}

/// The terms in a node, side by side. A space keeps a number from running into a fraction or a power.
fn row(node: Node<'_, '_>) -> String {
    let (mut text, mut was_built) = (String::new(), false);
    for (child, term) in node.children().map(|it| (it, term(it))).filter(|it| !it.1.is_empty()) {
        let is_built = !is(&child, "r") && !is(&child, "t");
        let touches =
            text.ends_with(char::is_alphanumeric) && term.starts_with(char::is_alphanumeric);
        let is_number = text.ends_with(char::is_numeric) && term.starts_with(char::is_numeric);
        if touches && (was_built || (is_built && is_number) || is(&child, "f")) {
            text.push(' ');
        }
        (text, was_built) = (text + &term, is_built);
    }
    text
}

fn term(node: Node<'_, '_>) -> String {
    let name = node.tag_name().name();
    let named = |name: &'static str| node.children().filter(move |it| is(it, name));
    let all = |name| Vec::from_iter(named(name).map(row));
    let part = |name| all(name).concat();
    let group = |name| grouped(part(name));
    let script = |mark: &str, name| {
        Some(group(name))
            .filter(|it| !it.is_empty())
            .map_or(String::new(), |it| format!("{mark}{it}"))
    };
    let setting = |key: &str, default: &'static str| {
        let settings = node.children().filter(|it| it.tag_name().name().ends_with("Pr"));
        let found = settings.flat_map(|it| it.children()).find(|it| is(it, key));
        found.and_then(|it| attribute(it, "val")).unwrap_or(default).to_owned()
    };
    match name {
        "t" => node.text().unwrap_or_default().into(),
        "f" if setting("type", "") == "noBar" => format!("({} over {})", part("num"), part("den")),
        "f" => format!("{}/{}", group("num"), group("den")),
        "sSup" | "sSub" | "sSubSup" => group("e") + &script("_", "sub") + &script("^", "sup"),
        "sPre" => format!("{}{} {}", script("_", "sub"), script("^", "sup"), group("e")),
        "rad" => match group("deg") {
            degree if degree.is_empty() => format!("√{}", group("e")),
            degree => format!("{}^(1/{degree})", group("e")),
        },
        "nary" => format!(
            "{}{}{} {}",
            setting("chr", "∫"),
            script("_", "sub"),
            script("^", "sup"),
            group("e")
        ),
        "d" => {
            setting("begChr", "(")
                + &all("e").join(&setting("sepChr", "|"))
                + &setting("endChr", ")")
        }
        "func" => format!("{} {}", part("fName"), group("e")),
        "limLow" => part("e") + &script("_", "lim"),
        "limUpp" => part("e") + &script("^", "lim"),
        "acc" => group("e") + &setting("chr", "\u{302}"),
        "bar" => format!("bar({})", part("e")),
        "m" => format!("[{}]", Vec::from_iter(named("mr").map(term)).join("; ")),
        "mr" => all("e").join(", "),
        "eqArr" => all("e").join("; "),
        _ if name == "del" || name.ends_with("Pr") => String::new(),
        _ => row(node),
    }
}

/// In brackets, unless it is one number, one letter, or has them already.
fn grouped(text: String) -> String {
    let inner = text.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
    let is_one =
        text.chars().count() < 2 || text.chars().all(|it| it.is_ascii_digit() || it == '.');
    if is_one || inner.is_some_and(|it| !it.contains(')')) { text } else { format!("({text})") }
}
