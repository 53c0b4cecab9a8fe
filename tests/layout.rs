//! The host's folders import only from those above them, and its files never import in a loop.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// As CONTRIBUTING.md lists them.
const FOLDERS: &str = "a2a grpc experiment config net telemetry state policy registry inference transcode services store upstream gateway \
    proxy samples probe authoring eval demo admin cli";

type Module = Vec<String>;

/// Each module's code, without its comments and tests.
fn read(folder: &Path, parent: &Module, modules: &mut BTreeMap<Module, String>) {
    for path in std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let module = [&parent[..], &Vec::from_iter(Some(name).filter(|it| it != "mod"))].concat();
        if path.is_dir() {
            read(&path, &module, modules);
        } else if path.extension().unwrap() == "rs" && !path.ends_with("tests.rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("\nmod tests {").next().unwrap().lines();
            modules.insert(module, code.filter(|it| !it.trim().starts_with("//")).collect());
        }
    }
}

/// Every path with a `::` in it, with braces multiplied out.
fn paths(code: &str) -> Vec<Module> {
    let spaced = code.replace("::", " § ");
    let pieces = spaced.split_inclusive(|it: char| !it.is_alphanumeric() && it != '_');
    let tokens = pieces.flat_map(|piece| {
        let word = piece.trim_end_matches(|it: char| !it.is_alphanumeric() && it != '_');
        [word, piece[word.len()..].trim()]
    });
    let (mut found, mut open, mut path, mut last) = (Vec::new(), Vec::new(), Module::new(), "");
    for token in tokens.filter(|it| !it.is_empty()) {
        match token {
            "§" => {}
            "{" if last == "§" => open.push(std::mem::take(&mut path)),
            word if last == "§" => path.push(word.into()),
            other => {
                let is_name = |it: &String| it.starts_with(char::is_alphabetic);
                found.extend(Some(path).filter(|it| it.len() > 1 && it.iter().all(is_name)));
                if other == "}" {
                    open.pop();
                }
                path = open.last().cloned().unwrap_or_default();
                path.push(other.into());
            }
        }
        last = token;
    }
    found
}

fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut modules = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("host/src"), &Module::new(), &mut modules);
    modules.remove(&vec!["main".to_owned()]);
    let resolve = |from: &Module, path: Module| {
        let mut whole = from.clone();
        for name in path {
            match name.as_str() {
                "crate" => whole.clear(),
                "super" => _ = whole.pop(),
                "self" => {}
                _ => whole.push(name),
            }
        }
        (1..=whole.len()).rev().map(|it| whole[..it].to_vec()).find(|it| modules.contains_key(it))
    };
    let imported = |(module, code): (&Module, &String)| {
        let others = paths(code).into_iter().filter_map(|path| resolve(module, path));
        (module.clone(), others.filter(|it| it != module).collect())
    };
    modules.iter().map(imported).collect()
}

#[test]
fn folders_import_only_from_those_above_them() {
    let rank = |module: &Module| FOLDERS.split(' ').position(|it| it == module[0]).unwrap();
    let imports = imports();
    assert!(imports[&vec!["proxy".to_owned(), "pipeline".into()]].len() > 5);
    for (module, others) in &imports {
        for other in others {
            assert!(rank(other) <= rank(module), "{module:?} imports {other:?}");
            assert!(module[0] != "probe" || other[0] != "demo", "{module:?} imports the demo");
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_loop() {
    let imports = imports();
    let reaches_itself = |start: &&Module| {
        let (mut seen, mut next) = (BTreeSet::new(), Vec::from_iter(&imports[*start]));
        while let Some(module) = next.pop() {
            if seen.insert(module) {
                next.extend(&imports[module]);
            }
        }
        seen.contains(start)
    };
    let looping = Vec::from_iter(imports.keys().filter(reaches_itself).map(|it| it.join("::")));
    assert_eq!(looping, [""; 0]);
}
