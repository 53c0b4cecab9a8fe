//! Notices when files have changed and come to rest.
//!
//! File events only say when to look. What counts is each file's metadata, read through symlinks
//! and polled as well, so a missed event or a Kubernetes `..data` swap makes no difference.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};

const POLL: Duration = Duration::from_millis(400);

/// How long a file must stay the same to count as written.
const SETTLE: Duration = Duration::from_millis(50);

/// Editors move a file away before they write the new one, so a missing file waits longer.
const SETTLE_MISSING: Duration = Duration::from_millis(300);

/// How long a writer may pause with the file open. Half a configuration can be valid TOML.
const SETTLE_OPEN: Duration = Duration::from_secs(5);

/// Identifies one version of a file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub(super) fn of(path: &Path) -> Option<Self> {
        let file = std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file)?;
        Some(Self {
            inode: file.ino(),
            size: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        })
    }
}

pub type Listing = BTreeMap<PathBuf, Stamp>;

pub enum Hint {
    File(Event),
    /// Something other than a file needs another look.
    Wake,
    /// The operator asks for everything to be read again.
    Reload,
}

pub struct Watcher {
    hints: (Sender<Hint>, Receiver<Hint>),
    /// None where the system has no watches to spare; polling still works.
    events: Option<RecommendedWatcher>,
    files: BTreeSet<PathBuf>,
    /// Watched for `*.wasm`.
    folders: BTreeSet<PathBuf>,
    settled: Listing,
    /// Files that differ from `settled`, with how they look and since when.
    changing: HashMap<PathBuf, (Option<Stamp>, Instant)>,
    open_for_writing: BTreeSet<PathBuf>,
}

impl Watcher {
    pub fn new() -> Self {
        let hints = mpsc::channel();
        let sender = hints.0.clone();
        let events = notify::recommended_watcher(move |event: notify::Result<Event>| {
            if let Some(event) = event.ok().filter(|event| closes(event) || !event.kind.is_access())
            {
                let _ = sender.send(Hint::File(event));
            }
        });
        Self {
            hints,
            events: events.ok(),
            files: BTreeSet::new(),
            folders: BTreeSet::new(),
            settled: Listing::new(),
            changing: HashMap::new(),
            open_for_writing: BTreeSet::new(),
        }
    }

    pub fn hints(&self) -> Sender<Hint> {
        self.hints.0.clone()
    }

    /// The files as they were when they last came to rest.
    pub fn settled(&self) -> &Listing {
        &self.settled
    }

    /// Sets what is watched. Files that were not watched before count as settled.
    pub fn watch(&mut self, files: BTreeSet<PathBuf>, folders: BTreeSet<PathBuf>) {
        let fresh = list(files.difference(&self.files), folders.difference(&self.folders));
        (self.files, self.folders) = (files, folders);
        let mut settled = std::mem::take(&mut self.settled);
        settled.retain(|path, _| self.covers(path));
        self.settled = settled.into_iter().chain(fresh).collect();

        // Done every time, since a folder may have been replaced, or made only now.
        let folders = self.folders.iter().map(PathBuf::as_path);
        for folder in folders.chain(self.files.iter().filter_map(|file| file.parent())) {
            if let Some(events) = &mut self.events {
                let _ = events.watch(folder, RecursiveMode::NonRecursive);
            }
        }
    }

    /// Blocks until the settled files change, a hint asks for a look, or `at_most` has passed.
    /// True means `Reload`.
    pub fn wait(&mut self, at_most: Duration) -> bool {
        let started = Instant::now();
        loop {
            let timeout = if self.changing.is_empty() { POLL } else { SETTLE };
            let first = self.hints.1.recv_timeout(timeout).ok();
            let hints: Vec<Hint> = first.into_iter().chain(self.hints.1.try_iter()).collect();
            let mut woken = false;
            for hint in &hints {
                match hint {
                    Hint::File(event) => self.note(event),
                    Hint::Wake | Hint::Reload => woken = true,
                }
            }
            let reload = hints.iter().any(|hint| matches!(hint, Hint::Reload));
            if self.look(reload) || woken || started.elapsed() > at_most {
                return reload;
            }
            if !hints.is_empty() {
                // A busy neighbour, such as a log file, must not turn this into a busy loop.
                std::thread::sleep(SETTLE / 2);
            }
        }
    }

    /// Only Linux reports that a writer has closed a file.
    fn note(&mut self, event: &Event) {
        let writes = matches!(event.kind, EventKind::Modify(ModifyKind::Data(_)));
        for path in &event.paths {
            if writes && cfg!(target_os = "linux") && self.covers(path) {
                self.open_for_writing.insert(path.clone());
            } else if !matches!(event.kind, EventKind::Modify(ModifyKind::Metadata(_))) {
                self.open_for_writing.remove(path);
            }
        }
    }

    /// Moves the files that have come to rest into `settled`, and says whether there were any.
    fn look(&mut self, at_once: bool) -> bool {
        let now = list(self.files.iter(), self.folders.iter());
        let paths: BTreeSet<PathBuf> = now.keys().chain(self.settled.keys()).cloned().collect();
        let before = std::mem::take(&mut self.changing);
        let mut moved = false;
        for path in paths {
            let stamp = now.get(&path).copied();
            if stamp == self.settled.get(&path).copied() {
                continue;
            }
            let unchanged = before.get(&path).filter(|(seen, _)| *seen == stamp);
            let since = unchanged.map_or_else(Instant::now, |(_, since)| *since);
            let rest = match stamp {
                None => SETTLE_MISSING,
                Some(_) if self.open_for_writing.contains(&path) => SETTLE_OPEN,
                Some(_) => SETTLE,
            };
            if since.elapsed() < rest && !at_once {
                self.changing.insert(path, (stamp, since));
                continue;
            }
            moved = true;
            self.open_for_writing.remove(&path);
            match stamp {
                Some(stamp) => self.settled.insert(path, stamp),
                None => self.settled.remove(&path),
            };
        }
        moved
    }

    fn covers(&self, path: &Path) -> bool {
        self.files.contains(path)
            || (is_component(path) && path.parent().is_some_and(|it| self.folders.contains(it)))
    }

    /// Whether the file still is as it was when it came to rest.
    pub fn is_at_rest(&self, path: &Path) -> bool {
        self.settled.get(path).copied() == Stamp::of(path)
    }
}

fn closes(event: &Event) -> bool {
    event.kind == EventKind::Access(AccessKind::Close(AccessMode::Write))
}

/// Hidden files are editors' and copiers' temporary ones.
pub(super) fn is_component(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.ends_with(b".wasm") && !name.starts_with(b".")
}

fn list<'a>(
    files: impl Iterator<Item = &'a PathBuf>,
    folders: impl Iterator<Item = &'a PathBuf>,
) -> Listing {
    let entries = folders.flat_map(std::fs::read_dir).flatten().flatten();
    let components = entries.map(|entry| entry.path()).filter(|path| is_component(path));
    let paths = files.cloned().chain(components);
    paths.filter_map(|path| Stamp::of(&path).map(|stamp| (path, stamp))).collect()
}
