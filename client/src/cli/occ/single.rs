//! A build for one target.

use super::files::{print, protect_source, renamed, tell, write_output};
use super::load;
use crate::builder::Builder;
use crate::cli::messages::complain;
use crate::compile::Compiled;
use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};
use bytes::Bytes;
use shadercache_compilers::occ::{Args, Family, Product, Request, Resolved};
use shadercache_fubar::{Function, Module, write_spvc};
use shadercache_platform::as_path;
use shadercache_settings::Settings;

pub fn build(args: &Args, settings: &Settings) -> Result<bool> {
    let Resolved { request, mut idle } = args.resolve()?;
    let archive_flags = [
        ("--fubar-options", args.fubar_options.is_some()),
        ("--fubar-compress", args.fubar_compress),
        ("--fubar-version", args.fubar_version.is_some()),
    ];
    let is_host = request.target.family() == Family::Host;
    idle.extend((args.test && is_host).then(|| "--test".into()));
    idle.extend(archive_flags.iter().filter(|(_, given)| *given).map(|(flag, _)| flag.to_string()));
    for flag in idle {
        let (language, target) = (request.language, request.target.family());
        complain(format_args!("warning: {flag} has no effect on {language} for {target}"));
    }
    let outputs = outputs(args, &request);
    for (position, (_, path)) in outputs.iter().enumerate() {
        protect_source(request.source.as_ref(), path.as_ref())?;
        let is_shared = outputs[..position].iter().any(|(_, earlier)| earlier == path);
        let is_stream = path == "-" || as_path(path).metadata().is_ok_and(|it| !it.is_file());
        ensure!(!is_shared || is_stream, "{path} is named for two outputs");
    }
    let settings = with_cuda_sdk(args, settings);
    let built = Builder::new(&settings, outputs.iter().map(|(_, path)| path.as_slice()))
        .build_one(&request)?;
    tell(&built.diagnostics());
    if built.run.status != 0 {
        return Ok(false);
    }
    for (product, path) in &outputs {
        let content = match product {
            Product::Binary
                if request.target.family() == Family::Vulkan && path.ends_with_str(".spvc") =>
            {
                container(&built)?.into()
            }
            _ => built.product(*product).context("the result is not complete")?.clone(),
        };
        write_output(path.as_ref(), &content)?;
    }
    report(args, &request, &built)?;
    if args.test && !is_host { load::test(&binary(&built)?) } else { Ok(true) }
}

/// Where each product goes.
fn outputs(args: &Args, request: &Request) -> Vec<(Product, BString)> {
    let named =
        args.out.clone().filter(|out| out != "-").unwrap_or_else(|| request.default_output());
    let mut outputs = match &args.out {
        Some(out) if out == "-" => vec![(Product::Text, out.clone())],
        _ => vec![(Product::Binary, named.clone())],
    };
    let is_spirv = matches!(request.target.family(), Family::Vulkan | Family::OpenCl);
    outputs.extend(args.spirv_text.clone().filter(|_| is_spirv).map(|path| (Product::Text, path)));
    if let Some(sass) = args.cuda_sass.clone().filter(|_| request.wants_sass) {
        outputs.extend([(Product::Cubin, renamed(named.as_ref(), "cubin")), (Product::Sass, sass)]);
    }
    outputs.dedup();
    outputs
}

pub fn with_cuda_sdk(args: &Args, settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    for (sdk, tool) in args.cuda_sdk.iter().flat_map(|sdk| [(sdk, "ptxas"), (sdk, "cuobjdump")]) {
        settings.tools.insert(tool.into(), as_path(sdk).join("bin").join(tool));
    }
    settings
}

fn report(args: &Args, request: &Request, built: &Compiled) -> Result<()> {
    let mut text = String::new();
    if args.verbose > 0 {
        text += &format!("{}: {}\n", request.source, if built.hit { "hit" } else { "miss" });
    }
    for function in functions(built)?.iter().filter(|_| args.verbose > 1) {
        text += &describe(function);
    }
    // Standard output may already hold the result.
    let is_taken = [&args.out, &args.spirv_text, &args.cuda_sass]
        .into_iter()
        .flatten()
        .any(|path| path == "-");
    if is_taken {
        tell(text.as_bytes());
        return Ok(());
    }
    print(text.as_bytes())
}

fn describe(function: &Function) -> String {
    let arguments = function.arguments.iter().enumerate();
    let arguments: String =
        arguments.map(|(index, argument)| format!("  {index}: {argument}\n")).collect();
    format!("{function} [#args: {}]\n{arguments}", function.arguments.len())
}

pub fn binary(built: &Compiled) -> Result<Bytes> {
    built.product(Product::Binary).cloned().context("the result is not complete")
}

/// Empty where they are not known, as for Metal source.
pub fn functions(built: &Compiled) -> Result<Vec<Function>> {
    let list = built.product(Product::Functions);
    Ok(list.map(|list| Function::read_list(list)).transpose()?.unwrap_or_default())
}

/// A Vulkan module as libfloor loads it.
pub fn container(built: &Compiled) -> Result<Vec<u8>> {
    let functions = functions(built)?.into_iter().map(|function| (function.kind, function.name));
    Ok(write_spvc(&[Module { spirv: binary(built)?.into(), functions: functions.collect() }])?)
}
