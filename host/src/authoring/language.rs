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
    /// The helper module, which wraps the generated bindings.
    pub helper: (&'static str, &'static str),
    /// For the README.
    pub notes: &'static str,
    /// For `.gitignore`.
    pub generated: &'static [&'static str],
}

macro_rules! template_file {
    ($($path:literal),+) => { include_str!(concat!("../../../policies/templates/", $($path),+)) };
}
pub(super) use template_file;

macro_rules! template {
    ($folder:literal, $source:literal, [$($file:literal),*], $helper:expr, $generated:expr) => {
        Template {
            source: $source,
            files: &[($source, template_file!($folder, "/", $source)), $(($file, template_file!($folder, "/", $file))),*],
            helper: $helper,
            notes: template_file!($folder, "/notes.md"),
            generated: &$generated,
        }
    };
}

pub(super) const SHARED: Files =
    &[("README.md", template_file!("README.md")), ("cases.toml", template_file!("cases.toml"))];

const QUICKJS_HELPER: (&str, &str) = ("modalgate.ts", template_file!("quickjs/modalgate.ts"));

impl Language {
    pub(super) fn template(self) -> Template {
        match self {
            Self::Rust => template!(
                "rust",
                "src/lib.rs",
                ["Cargo.toml.tmpl"],
                ("src/modalgate.rs", template_file!("rust/src/modalgate.rs")),
                ["/target"]
            ),
            Self::Python => template!(
                "python",
                "app.py",
                ["requirements.txt", "pyproject.toml"],
                ("modalgate.py", template_file!("python/modalgate.py")),
                ["/.venv", "/bindings", "__pycache__"]
            ),
            Self::Javascript => template!(
                "javascript",
                "policy.js",
                ["package.json", "jsconfig.json"],
                QUICKJS_HELPER,
                ["/node_modules"]
            ),
            Self::Typescript => template!(
                "typescript",
                "policy.ts",
                ["package.json", "tsconfig.json"],
                QUICKJS_HELPER,
                ["/node_modules"]
            ),
            Self::Go => template!(
                "go",
                "export_modalgate_policy_router/policy.go",
                ["go.mod", "main.go"],
                ("modalgate/modalgate.go", template_file!("go/modalgate/modalgate.go")),
                ["/bindings"]
            ),
            Self::C => template!(
                "c",
                "router.c",
                ["compile_flags.txt"],
                ("modalgate.h", template_file!("c/modalgate.h")),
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
