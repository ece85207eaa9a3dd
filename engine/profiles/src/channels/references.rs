//! References, such as `gh:owner/repo#12`, as links.

use std::sync::LazyLock;

use regex::Regex;

use super::RenderedRef;

/// Each shorthand after its scheme, and the URL that it stands for.
const SHORTHANDS: [(&str, &str, &str); 6] = [
    ("gh", "(REPO)", "https://github.com/$1"),
    ("gh", "(REPO)#([0-9]+)", "https://github.com/$1/issues/$2"),
    ("gh", "(REPO)@([0-9a-f]{7,40})", "https://github.com/$1/commit/$2"),
    ("gh", "(REPO):(.+)", "https://github.com/$1/tree/$2"),
    ("npm", "(.+)", "https://www.npmjs.com/package/$1"),
    ("asana", "([0-9]+)", "https://app.asana.com/0/0/$1"),
];

static PATTERNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let compile = |(scheme, shape, url): (&str, &str, &'static str)| {
        let shape = shape.replace("REPO", "[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+");
        Some((Regex::new(&format!("^{scheme}:{shape}$")).ok()?, url))
    };
    SHORTHANDS.into_iter().filter_map(compile).collect()
});

/// Encodes what would end a link's destination, so that the rest of a reference is never read as markup.
fn encoded(url: &str, ends: &str) -> String {
    let encode = |c: char| match c.is_ascii_control() || ends.contains(c) {
        true => format!("%{:02X}", c as u32),
        false => c.into(),
    };
    url.chars().map(encode).collect()
}

fn link_text(text: &str) -> String {
    text.chars().flat_map(|c| "[]<>`\\".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// A code span on one line, fenced by more backticks than it holds in a row.
fn code_span(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", text.replace(['\r', '\n'], " "))
}

/// A reference's URL, if it has one, and its Markdown.
pub fn render_ref(reference: &str) -> RenderedRef {
    let known = PATTERNS.iter().find(|(pattern, _)| pattern.is_match(reference));
    let (url, markdown) = match (known, reference.split_once(':')) {
        (Some((pattern, url)), Some((scheme, rest))) => {
            let (url, text) =
                (pattern.replace(reference, *url), if scheme == "asana" { reference } else { rest });
            (Some((*url).into()), format!("[{}]({})", link_text(text), encoded(&url, " ()<>\\")))
        }
        (_, Some(("http" | "https", rest))) if rest.starts_with("//") => {
            (Some(reference.into()), format!("<{}>", encoded(reference, " <>")))
        }
        _ => (None, code_span(reference)),
    };
    RenderedRef { ref_: reference.into(), url, markdown: markdown.into() }
}
