// The reader's place. What they chose is in the address, and the rest in the browser's history.

const query = () => new URLSearchParams(location.search);

// An array gives a key several values, and null removes it.
function addressWith(changes, hash = location.hash) {
  const params = query();
  for (const [key, value] of Object.entries(changes)) {
    params.delete(key);
    for (const one of [value ?? []].flat()) params.append(key, one);
  }
  return `${location.pathname}${params.size ? "?" : ""}${params}${hash}`;
}

function currentPlace() {
  const boxes = [...document.querySelectorAll("details[id]")];
  const across = [...document.querySelectorAll(".scroll[id]")].map((box) => [box.id, box.scrollLeft]);
  const ids = (open) => boxes.filter((box) => box.open === open).map((box) => box.id);
  return { top: scrollY, open: ids(true), closed: ids(false), across, focus: document.activeElement.id };
}

// The order of the page opens outer boxes first, and opening one makes those inside it.
function reopen({ open, closed }) {
  for (const id of closed) byId(id)?.removeAttribute("open");
  for (const id of open) {
    byId(id)?.setAttribute("open", "");
    byId(id)?.unfold?.();
  }
}

function returnTo(place) {
  reopen(place);
  for (const [id, left] of place.across) byId(id)?.scrollTo({ left });
  byId(place.focus)?.focus({ preventScroll: true });
  scrollTo({ top: place.top });
}

function reveal() {
  const target = byId(location.hash.slice(1));
  if (!target) return;
  for (let box = target.closest("details"); box; box = box.parentElement.closest("details")) {
    box.open = true;
    box.unfold?.();
  }
  target.scrollIntoView();
  const focused = target.matches("details") ? target.firstElementChild : Object.assign(target, { tabIndex: -1 });
  focused.focus({ preventScroll: true });
}

const remember = () => history.replaceState(currentPlace(), "");

// Returns a function that goes to an address of this page. `draw` shows what the address chooses.
function keepPlace(draw) {
  let drawn;
  let saving;
  const update = () => drawn !== location.search && draw((drawn = location.search));
  const arrive = () => {
    clearTimeout(saving);
    update();
    history.state ? returnTo(history.state) : reveal();
  };
  function go(address, { jump = false } = {}) {
    remember();
    const { open, focus } = history.state;
    const before = byId(focus)?.getBoundingClientRect().top;
    if (new URL(address, location).href !== location.href) history.pushState(null, "", address);
    update();
    reopen({ open, closed: [] });
    byId(focus)?.focus({ preventScroll: true });
    // What is above the control may have grown, and the control should stay under the pointer.
    if (jump) reveal();
    else if (byId(focus)) scrollBy(0, byId(focus).getBoundingClientRect().top - before);
    remember();
  }
  // The browser would scroll before the page is drawn.
  history.scrollRestoration = "manual";
  addEventListener("popstate", arrive);
  // Browsers limit how often history may be written.
  for (const event of ["scroll", "toggle"]) {
    addEventListener(event, () => {
      clearTimeout(saving);
      saving = setTimeout(remember, 200);
    }, true);
  }
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (link.host !== location.host || link.pathname !== location.pathname) return remember();
    event.preventDefault();
    go(link.href, { jump: !link.matches(".stay") });
  });
  arrive();
  return go;
}
