//! Handles key presses.

use ratatui::crossterm::event::KeyCode::Char;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{Mode, Top, VIEWS};

const LONGEST_TEXT: usize = 200;

/// An action that the owner of the terminal must carry out.
pub enum Request {
    Quit,
    Suspend,
    Repaint,
    /// Find this time in the recording.
    GoTo(String),
}

impl Top {
    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                Char('c') => Some(Request::Quit),
                Char('z') => Some(Request::Suspend),
                Char('l') => Some(Request::Repaint),
                Char('h') => self.press(KeyCode::Backspace.into()),
                _ => None,
            };
        }
        self.position.iter_mut().for_each(|position| position.complaint = None);
        match (self.mode, key.code) {
            (Mode::Table | Mode::Explanation(_), Char('q')) => return Some(Request::Quit),
            (Mode::Table | Mode::Explanation(_), Char(key @ ('[' | ']' | '{' | '}' | ' ' | 'p' | 't')))
                if self.position.is_some() =>
            {
                self.travel(key);
            }
            (Mode::GoTo, code) => return self.edit_time(code),
            (Mode::Table, code) => self.steer(code),
            (Mode::Filter, code) => self.edit_filter(code),
            (Mode::Help(line), KeyCode::Down | Char('j')) => self.mode = Mode::Help(line + 1),
            (Mode::Help(line), KeyCode::Up | Char('k')) => self.mode = Mode::Help(line.saturating_sub(1)),
            (Mode::Help(_), _) => self.mode = Mode::Table,
            (Mode::Explanation(line), code) => self.steer_explanation(line, code),
        }
        None
    }

    fn steer(&mut self, code: KeyCode) {
        let (view, page) = (VIEWS.iter().position(|(by, _)| *by == self.by).unwrap_or(0), self.page as isize);
        match code {
            Char(digit @ '1'..='6') => self.show_view(digit as usize - '1' as usize),
            KeyCode::Tab => self.show_view(view + 1),
            KeyCode::BackTab => self.show_view(view + VIEWS.len() - 1),
            KeyCode::Up | Char('k') => self.move_cursor(-1),
            KeyCode::Down | Char('j') => self.move_cursor(1),
            KeyCode::PageUp => self.move_cursor(-page),
            KeyCode::PageDown => self.move_cursor(page),
            KeyCode::Home | Char('g') => self.move_cursor(isize::MIN),
            KeyCode::End | Char('G') => self.move_cursor(isize::MAX),
            KeyCode::Left | Char('<') => self.move_sort(-1),
            KeyCode::Right | Char('>') => self.move_sort(1),
            Char('r') => (self.is_reversed, self.selected) = (!self.is_reversed, None),
            Char('e') => self.mode = Mode::Explanation(0),
            Char('/') => self.mode = Mode::Filter,
            Char('?' | 'h') | KeyCode::F(1) => self.mode = Mode::Help(0),
            Char(' ' | 'p') => {
                self.is_paused = !self.is_paused;
                self.shown = self.held.take().or(self.shown.take());
            }
            KeyCode::Enter => {
                self.has_detail = !self.has_detail;
                self.move_cursor(0);
            }
            KeyCode::Esc if self.has_detail => self.has_detail = false,
            KeyCode::Esc => (self.filter, self.selected) = (String::new(), None),
            _ => {}
        }
    }

    fn steer_explanation(&mut self, line: usize, code: KeyCode) {
        self.mode = match code {
            KeyCode::Up | Char('k') => Mode::Explanation(line.saturating_sub(1)),
            KeyCode::Down | Char('j') => Mode::Explanation(line.saturating_add(1)),
            KeyCode::PageUp => Mode::Explanation(line.saturating_sub(self.page)),
            KeyCode::PageDown => Mode::Explanation(line.saturating_add(self.page)),
            KeyCode::Home | Char('g') => Mode::Explanation(0),
            KeyCode::End | Char('G') => Mode::Explanation(usize::MAX),
            KeyCode::Esc | Char('e') => Mode::Table,
            Char(' ' | 'p' | '?' | 'h' | '1'..='6') | KeyCode::F(1) => return self.steer(code),
            _ => return,
        };
    }

    /// Moves through a recording.
    fn travel(&mut self, key: char) {
        let Some(position) = &mut self.position else { return };
        let tenth = position.frames.div_ceil(10) as isize;
        position.is_playing = matches!(key, ' ' | 'p') && !position.is_playing;
        match key {
            '[' => position.step(-1),
            ']' => position.step(1),
            '{' => position.step(-tenth),
            '}' => position.step(tenth),
            't' => (position.typed, self.mode) = (String::new(), Mode::GoTo),
            _ => {}
        }
    }

    fn edit_time(&mut self, code: KeyCode) -> Option<Request> {
        let typed = &mut self.position.as_mut()?.typed;
        match code {
            Char(more) if typed.len() < LONGEST_TEXT => typed.push(more),
            KeyCode::Backspace => drop(typed.pop()),
            KeyCode::Enter | KeyCode::Esc => self.mode = Mode::Table,
            _ => {}
        }
        (code == KeyCode::Enter).then(|| Request::GoTo(typed.trim().into()))
    }

    fn edit_filter(&mut self, code: KeyCode) {
        self.selected = None;
        match code {
            Char(typed) if self.filter.len() < LONGEST_TEXT => self.filter.push(typed),
            KeyCode::Backspace => drop(self.filter.pop()),
            KeyCode::Enter => self.mode = Mode::Table,
            KeyCode::Esc => (self.filter, self.mode) = (String::new(), Mode::Table),
            _ => {}
        }
    }

    fn show_view(&mut self, index: usize) {
        (self.by, self.selected, self.mode) = (VIEWS[index % VIEWS.len()].0, None, Mode::Table);
    }

    fn move_cursor(&mut self, steps: isize) {
        let Some(snapshot) = &self.shown else { return };
        let (rows, cursor) = self.rows(snapshot);
        let row = rows.get(cursor.saturating_add_signed(steps)).or(rows.last());
        self.selected = row.map(|row| (row.subject.clone(), row.task.clone().into_owned()));
    }

    fn move_sort(&mut self, steps: isize) {
        let Some(snapshot) = &self.shown else { return };
        let (columns, sorted) = self.columns(snapshot);
        if let Some(column) = columns.get(sorted.saturating_add_signed(steps)) {
            (self.sort, self.selected) = (column.metric.name.clone(), None);
        }
    }
}
