//! The languages that policies start from, and each one's template.

use std::path::Path;

use clap::ValueEnum;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum Language {
    #[value(alias = "rs")]
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "js")]
    Javascript,
    #[value(alias = "ts")]
    Typescript,
    #[value(alias = "golang")]
    Go,
    C,
}

/// Files as `(path in the project, content)`.
type Files = &'static [(&'static str, &'static str)];

pub(super) struct Template {
    /// The file that holds the policy.
    pub source: &'static str,
    pub files: Files,
    /// For the README.
    pub notes: &'static str,
    /// For `.gitignore`.
    pub generated: &'static [&'static str],
}

macro_rules! template_file {
    ($($path:literal),+) => { include_str!(concat!("../../../policies/templates/", $($path),+)) };
}

macro_rules! template {
    ($folder:literal, $source:literal, [$($file:literal),*], $generated:expr) => {
        Template {
            source: $source,
            files: &[($source, template_file!($folder, "/", $source)), $(($file, template_file!($folder, "/", $file))),*],
            notes: template_file!($folder, "/notes.md"),
            generated: &$generated,
        }
    };
}

pub(super) const SHARED: Files =
    &[("README.md", template_file!("README.md")), ("cases.toml", template_file!("cases.toml"))];

impl Language {
    pub(super) fn template(self) -> Template {
        match self {
            Self::Rust => template!("rust", "src/lib.rs", ["Cargo.toml.tmpl"], ["/target"]),
            Self::Python => template!(
                "python",
                "app.py",
                ["requirements.txt", "pyproject.toml"],
                ["/.venv", "/bindings", "__pycache__"]
            ),
            Self::Javascript => template!(
                "javascript",
                "policy.js",
                ["package.json", "jsconfig.json"],
                ["/node_modules"]
            ),
            Self::Typescript => template!(
                "typescript",
                "policy.ts",
                ["package.json", "tsconfig.json"],
                ["/node_modules", "/build"]
            ),
            Self::Go => template!(
                "go",
                "export_modalgate_policy_router/policy.go",
                ["go.mod", "main.go"],
                ["/bindings"]
            ),
            Self::C => template!(
                "c",
                "router.c",
                ["settings.c", "settings.h", "compile_flags.txt"],
                ["/bindings"]
            ),
        }
    }

    /// The file by which a project in this language is known.
    pub(super) fn marker(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Go => "go.mod",
            other => other.template().source,
        }
    }

    pub(super) fn of_project(folder: &Path) -> Option<Self> {
        // TypeScript first, since an editor may leave a policy.js beside policy.ts.
        let mut languages =
            [Self::Typescript].into_iter().chain(Self::value_variants().iter().copied());
        languages.find(|language| folder.join(language.marker()).exists())
    }
}
