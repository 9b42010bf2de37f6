// The lists of takes, findings and marks. Names come from users' files, so they only ever become text.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const millimetres = (value) => (value ? element("b", {}, `${value.toFixed(0)} mm`) : "");

// Only one button of a list is a tab stop. The arrow keys reach the others.
function fill(list, rows, contentOf, isCurrent, choose) {
  const focused = list.contains(document.activeElement) && document.activeElement.value;
  const buttons = rows.map((row) => {
    const properties = { value: `${row.name} ${row.frames ?? ""}`, tabIndex: -1, ariaCurrent: isCurrent(row), onclick: () => choose(row) };
    return element("button", properties, ...contentOf(row));
  });
  list.replaceChildren(...buttons.map((button) => element("li", {}, button)));
  const current = buttons.find((button) => button.ariaCurrent === "true");
  if (buttons.length) (current ?? buttons[0]).tabIndex = 0;
  if (current && current.value !== list.dataset.current) current.scrollIntoView({ block: "nearest" });
  list.dataset.current = current?.value;
  buttons.find((button) => button.value === focused)?.focus({ preventScroll: true });
  list.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    buttons[buttons.indexOf(document.activeElement) + step]?.focus();
  };
}

export function showTakes(list, takes, current, choose) {
  function contentOf({ name, score, likely_cause: cause, review, error }) {
    const words = [error && "failed", cause, review, score == null && !error && "not yet ranked"].filter(Boolean);
    const standing = element("span", { className: cause || error ? "needs-look" : "" }, words.join(", "));
    return [name.replace(/^\//, ""), element("small", {}, millimetres(score), standing)];
  }
  fill(list, takes, contentOf, ({ name }) => name === current, choose);
}

export function showFindings(list, findings, current, choose) {
  function contentOf({ cause, state, verdict, frames, detail, error_mm: error }) {
    const standing = state === "open" ? "" : `, ${verdict || state}`;
    return [millimetres(error), element("span", { className: `tag ${state}` }, cause + standing), element("small", {}, `${frames}. ${detail}`)];
  }
  fill(list, findings, contentOf, (finding) => finding === current, choose);
  if (!findings.length) list.append(element("li", {}, "None."));
}

export function showMarks(list, marks) {
  list.replaceChildren(...marks.map(({ frames, finding, verdict, note, is_current: isCurrent }) => {
    const about = (frames ? `Frames ${frames}` : "The take") + (finding ? `, ${finding.split(":")[0]}` : "");
    return element("li", {}, `${about}: ${verdict}${isCurrent ? "" : ", in another fit"}. ${note}`);
  }));
}

export function showTitle(heading, name, company, choose) {
  heading.replaceChildren(name, ...company.map((other) => element("button", { onclick: () => choose(other) }, `with ${other.split("/")[0]}`)));
  document.title = `${name}: bodyfit`;
}

// Keeps the choice if it is still on offer. Nothing is touched if nothing changed, since that would close an open menu.
export function offer(select, options) {
  if (select.dataset.options === JSON.stringify(options)) return;
  const chosen = select.selectedOptions[0]?.value;
  select.dataset.options = JSON.stringify(options);
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value, false, value === chosen)));
}

export function showKeys(list, keys) {
  list.append(...keys.flatMap(({ shown, meaning }) => [element("dt", {}, shown), element("dd", {}, meaning)]));
}
