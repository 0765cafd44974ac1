//! ShaderMake's other forms of output: blobs, which hold all permutations of a shader, and C headers.
//!
//! ```text
//! blob        = "NVSP" permutation*                 in the order of the config
//! permutation = u32 u32 defines binary              the two lengths, little-endian
//! ```
//!
//! A shader without defines has no blob: its binary takes the blob's place.

use super::job::{Job, Permutation};
use super::output::update;
use anyhow::{Context, Result};
use shadercache_model::Writing;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// A header's line ends after the first number that takes it past this many characters.
const LINE_WIDTH: usize = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(rename_all = "camelCase")]
pub struct Formats {
    /// Write each permutation as a file [the default]
    #[arg(short, long)]
    binary: bool,
    /// Write each permutation as a C header
    #[arg(long)]
    header: bool,
    /// Write all permutations of a shader as one file
    #[arg(short = 'B', long)]
    binary_blob: bool,
    /// Write all permutations of a shader as one C header
    #[arg(short = 'H', long)]
    header_blob: bool,
}

impl Formats {
    pub fn is_binary_only(self) -> bool {
        !self.header && !self.has_blobs()
    }

    fn has_blobs(self) -> bool {
        self.binary_blob || self.header_blob
    }

    fn keeps_binary(self, job: &Job) -> bool {
        self.binary || self.is_binary_only() || (self.binary_blob && !is_in_blob(job))
    }

    fn has_header(self, job: &Job) -> bool {
        self.header || (self.header_blob && !is_in_blob(job))
    }
}

fn is_in_blob(job: &Job) -> bool {
    job.permutation.as_ref().is_some_and(|permutation| !permutation.defines.is_empty())
}

fn header_path(path: &Path) -> PathBuf {
    path.with_added_extension("h")
}

/// Finds a shader with and without defines. The output of the latter has the blob's name.
pub fn find_clash(formats: Formats, jobs: impl Iterator<Item = Job>) -> Option<Job> {
    let mut has_defines = HashMap::new();
    jobs.take_while(|_| formats.has_blobs()).find(|job| {
        let blob = job.permutation.as_ref().map(|permutation| permutation.blob.clone());
        *has_defines.entry(blob).or_insert(is_in_blob(job)) != is_in_blob(job)
    })
}

/// The files that are left when the jobs have run and their outputs are packed.
pub fn products(
    formats: Formats,
    jobs: impl Iterator<Item = Job>,
) -> impl Iterator<Item = PathBuf> {
    let mut listed = HashSet::new();
    jobs.flat_map(move |job| {
        let mut paths = Vec::new();
        paths.extend(formats.keeps_binary(&job).then(|| job.output.clone()));
        paths.extend(formats.has_header(&job).then(|| header_path(&job.output)));
        if formats.has_blobs()
            && is_in_blob(&job)
            && let Some(Permutation { blob, .. }) = job.permutation
            && listed.insert(blob.clone())
        {
            paths.extend(formats.header_blob.then(|| header_path(&blob)));
            paths.extend(formats.binary_blob.then_some(blob));
        }
        paths
    })
}

/// Writes the headers and blobs. Only one blob is in memory at a time.
pub fn pack(formats: Formats, jobs: impl Iterator<Item = Job>) -> Result<()> {
    let mut blobs: BTreeMap<(PathBuf, String), Vec<(String, PathBuf)>> = BTreeMap::new();
    for job in jobs {
        let Some(Permutation { defines, array, blob, blob_array }) = job.permutation.clone() else {
            continue;
        };
        if formats.has_header(&job) {
            let header = c_header(&array, &defines, &read(&job.output)?);
            update(&header_path(&job.output), &header, Writing::Rewrite)?;
        }
        if formats.has_blobs() && is_in_blob(&job) {
            blobs.entry((blob, blob_array)).or_default().push((defines, job.output));
        }
    }
    for ((path, array), permutations) in blobs {
        let mut blob = b"NVSP".to_vec();
        for (defines, output) in permutations {
            let binary = read(&output)?;
            blob.extend(u32::try_from(defines.len())?.to_le_bytes());
            blob.extend(u32::try_from(binary.len())?.to_le_bytes());
            blob.extend(defines.bytes().chain(binary));
        }
        if formats.binary_blob {
            update(&path, &blob, Writing::Rewrite)?;
        }
        if formats.header_blob {
            update(&header_path(&path), &c_header(&array, "", &blob), Writing::Rewrite)?;
        }
    }
    Ok(())
}

/// Removes the outputs that were needed only for [`pack`].
pub fn remove_unwanted(formats: Formats, jobs: impl Iterator<Item = Job>) -> Result<()> {
    for Job { output, .. } in jobs.filter(|job| !formats.keeps_binary(job)) {
        std::fs::remove_file(&output)
            .with_context(|| format!("cannot remove {}", output.display()))?;
    }
    Ok(())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn c_header(array: &str, defines: &str, bytes: &[u8]) -> Vec<u8> {
    let mut text = format!("// {{{defines}}}\nconst uint8_t {array}[] = {{");
    let mut line_start = None;
    for byte in bytes {
        if line_start.is_none_or(|start| text.len() - start > LINE_WIDTH) {
            text += "\n    ";
            line_start = Some(text.len());
        }
        text += &byte.to_string();
        text.push(',');
    }
    (text + "\n};\n").into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_headers_line_ends_once_it_is_past_128_characters() {
        let header = String::from_utf8(c_header("g_a_dxil", "A=1 B", &[200; 34])).unwrap();
        let first_line = "200,".repeat(33);
        assert_eq!(
            header,
            format!(
                "// {{A=1 B}}\nconst uint8_t g_a_dxil[] = {{\n    {first_line}\n    200,\n}};\n"
            )
        );
    }
}
