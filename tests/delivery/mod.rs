//! A result arrives as that compiler would deliver it, or else the compiler itself runs.

mod fallback;
mod outputs;
mod streams;

use crate::launcher::subjects::{Subject, value};
use crate::support::{CLIENT, Project};

/// A project with a shader that gives a warning, and the command line that compiles it into `out/`.
fn with_warning(subject: Subject) -> (Project, Vec<String>) {
    let project = Project::new();
    let source = subject.file("a");
    project.write(&source, subject.source(&(value(1) + subject.warning())));
    std::fs::create_dir(project.path("out")).unwrap();
    (project, subject.line(&source, "out/a", &[]))
}

fn cached(line: &[String]) -> Vec<String> {
    [&[CLIENT.to_owned()], line].concat()
}

fn split(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}
