//! A task's files: `NAME.py`, `NAME.script.py`, and any other `NAME.*` beside them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::{Error, Mode};

macro_rules! embed {
    ($($file:expr),* $(,)?) => { &[$(($file, include_str!(concat!("../tasks/", $file)))),*] };
}

macro_rules! built_in {
    ($($name:literal $(+ $suffix:literal)?),* $(,)?) => {
        &[$(($name, embed![concat!($name, ".py"), concat!($name, ".script.py") $(, concat!($name, $suffix))?])),*]
    };
}

type Files = &'static [(&'static str, &'static str)];

/// The modules that every task's sandbox has.
pub(crate) const KIT: Files = embed!["kit/referee.py", "kit/samples.py", "kit/taskkit.py"];

const BUILT_IN: &[(&str, Files)] = built_in![
    "budget",
    "large-catalog",
    "renewals",
    "log" + ".direct.py",
    "spreadsheet",
    "paged-join",
    "refund-batch",
    "copy-notes",
    "endpoints",
    "order-history",
    "contract",
    "ticket",
    "complaint",
    "lookup",
];

/// A question, tools to answer it with, the right answer, and the script of an offline model.
#[derive(Clone, Debug)]
pub struct Task {
    name: String,
    pub(crate) files: BTreeMap<String, Cow<'static, [u8]>>,
}

/// A part of a script, which starts at a line `# %%`.
#[derive(Debug, PartialEq)]
pub(crate) struct Cell {
    pub(crate) code: String,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Script,
    /// `# %% read`: it stands for the model's reading of the last output, and is never sent.
    Reading,
    /// A script that must fail, and is followed by the mended one.
    WrongGuess,
}

impl Task {
    /// The tasks that come with the program.
    pub fn built_in() -> Vec<Self> {
        let task = |&(name, files): &(&str, Files)| Self {
            name: name.into(),
            files: files
                .iter()
                .map(|(file, text)| (file.to_string(), text.as_bytes().into()))
                .collect(),
        };
        BUILT_IN.iter().map(task).collect()
    }

    /// The built-in task of this name, the task in this file, or the tasks in this folder.
    pub fn select(name_or_path: &Path) -> Result<Vec<Self>, Error> {
        if let Some(task) = Self::built_in()
            .into_iter()
            .find(|task| name_or_path.as_os_str() == task.name())
        {
            return Ok(vec![task]);
        }
        let files = if name_or_path.is_dir() {
            files_in(name_or_path)?
        } else {
            vec![name_or_path.into()]
        };
        let tasks = files
            .iter()
            .filter(|file| file.is_file())
            .filter_map(|file| {
                let name = file.file_name()?.to_str()?.strip_suffix(".py")?;
                (!name.ends_with(".script") && !name.ends_with(".direct"))
                    .then(|| Self::load(name, file))
            });
        let tasks: Vec<Self> = tasks.collect::<Result<_, _>>()?;
        if tasks.is_empty() {
            let known = BUILT_IN
                .iter()
                .map(|(name, _)| *name)
                .collect::<Vec<_>>()
                .join(", ");
            return Err(Error::UnknownTask {
                name: name_or_path.display().to_string(),
                known,
            });
        }
        Ok(tasks)
    }

    fn load(name: &str, file: &Path) -> Result<Self, Error> {
        let folder = file
            .parent()
            .filter(|folder| *folder != Path::new(""))
            .unwrap_or(Path::new("."));
        let mut files = BTreeMap::new();
        for path in files_in(folder)? {
            let file = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            if file
                .strip_prefix(name)
                .is_some_and(|suffix| suffix.starts_with('.'))
                && path.is_file()
            {
                files.insert(file, fs::read(&path).map_err(in_file(&path))?.into());
            }
        }
        Ok(Self {
            name: name.into(),
            files,
        })
    }

    /// Writes the built-in tasks and their kit into `folder`, unless that would replace a file.
    pub fn export(folder: &Path) -> Result<(), Error> {
        let files = || {
            BUILT_IN
                .iter()
                .flat_map(|(_, files)| *files)
                .chain(KIT)
                .map(|(file, text)| (folder.join(file), text))
        };
        if let Some((path, _)) = files().find(|(path, _)| path.exists()) {
            return Err(Error::File {
                path,
                cause: std::io::ErrorKind::AlreadyExists.into(),
            });
        }
        fs::create_dir_all(folder.join("kit")).map_err(in_file(folder))?;
        files().try_for_each(|(path, text)| {
            fs::File::create_new(&path)
                .and_then(|mut file| file.write_all(text.as_bytes()))
                .map_err(in_file(&path))
        })
    }

    /// The name of its main file, less `.py`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn fault(&self, problem: impl ToString) -> Error {
        Error::Task {
            task: self.name.clone(),
            problem: problem.to_string(),
        }
    }

    /// What the offline model does in `mode`.
    pub(crate) fn cells(&self, mode: Mode) -> Result<Vec<Cell>, Error> {
        let direct = format!("{}.direct.py", self.name);
        let is_direct = !mode.runs_code() && self.files.contains_key(&direct);
        let file = if is_direct {
            direct
        } else {
            format!("{}.script.py", self.name)
        };
        let bytes = self
            .files
            .get(&file)
            .ok_or_else(|| self.fault(format!("without --upstream it needs {file}")))?;
        let script =
            str::from_utf8(bytes).map_err(|error| self.fault(format!("{file}: {error}")))?;
        Ok(split_cells(script.trim_start_matches('\u{feff}')))
    }
}

fn split_cells(script: &str) -> Vec<Cell> {
    let mut cells = vec![Cell {
        code: String::new(),
        role: Role::Script,
    }];
    for line in script.lines() {
        match (line.strip_prefix("# %%"), cells.last_mut()) {
            (None, Some(cell)) => cell.code += &format!("{line}\n"),
            (title, _) => cells.push(Cell {
                code: String::new(),
                role: match title.map(str::trim) {
                    Some("read") => Role::Reading,
                    _ => Role::Script,
                },
            }),
        }
    }
    cells
        .iter_mut()
        .for_each(|cell| cell.code = cell.code.trim().into());
    cells.retain(|cell| !cell.code.is_empty());
    cells
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let paths =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(in_file(folder))?;
    paths.sort();
    Ok(paths)
}

fn in_file(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |cause| Error::File {
        path: path.into(),
        cause,
    }
}
