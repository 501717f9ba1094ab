//! The utilization report, as text, as a sheet and as a workbook. All three follow from the lists in
//! `fields.rs`, so that none can lack a figure that another has.

mod fields;
mod figure;
mod layout;
mod workbook;

use gpuledger_api::v1;

use crate::page::Page;
use crate::sheet::Sheet;

use layout::{lay_out, title};

pub use workbook::xlsx;

pub fn text(report: &v1::Report) -> String {
    let mut page = Page::default();
    page.title(&title(report));
    lay_out(&mut page, report);
    page.into_text()
}

pub fn sheet(report: &v1::Report) -> Sheet {
    let mut sheet = Sheet { title: title(report), ..Sheet::default() };
    lay_out(&mut sheet, report);
    sheet
}

pub fn html(report: &v1::Report) -> String {
    crate::sheet::html::file(&[sheet(report)])
}
