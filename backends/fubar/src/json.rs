//! libfloor's JSON, which allows `//`, `/* */` and `#` comments.

use crate::JsonError;
use serde::de::DeserializeOwned;

pub fn parse<T: DeserializeOwned>(file: &[u8]) -> Result<T, JsonError> {
    let text = str::from_utf8(file)?.trim_start_matches('\u{feff}').to_owned() + "\n";
    let mut blanked = text.clone();
    json_strip_comments::strip(&mut blanked).map_err(|_| JsonError::Comment)?;
    // Line ends inside comments come back, so that errors name the right line.
    let bytes =
        text.bytes().zip(blanked.bytes()).map(|(old, new)| if old == b'\n' { old } else { new });
    Ok(serde_json::from_slice(&Vec::from_iter(bytes))?)
}
