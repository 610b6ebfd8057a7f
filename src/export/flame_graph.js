// Zoom and search for the graph that flame_graph.c draws. Names are only ever read as text.
'use strict';
(() => {
  const NARROWEST_SHOWN_PX = 0.5, NARROWEST_LABELLED_PX = 24;
  const HINT = 'Click a frame to zoom; Esc resets; / searches.';
  const byId = (id) => document.getElementById(id);
  const area = byId('frames'), input = byId('search');

  const frames = new Map([...area.children].map((element) => [element, {
    element,
    name: element.lastChild.textContent,
    y: Number(element.getAttribute('y')),
    start: Number(element.dataset.start),
    cost: Number(element.dataset.cost),
  }]));
  const root = frames.get(area.firstElementChild);
  if (!root) return;
  const leftToRight = [...frames.values()].sort((a, b) => a.start - b.start || a.y - b.y);
  const holds = (outer, inner) => outer.y <= inner.y && outer.start <= inner.start &&
      inner.start < outer.start + outer.cost;
  let focus = root;

  function zoom(target) {
    focus = target;
    const pixels = area.width.baseVal.value;
    for (const frame of leftToRight) {
      const isCaller = frame !== focus && holds(frame, focus);
      const share = isCaller ? 1 : holds(focus, frame) ? frame.cost / focus.cost : 0;
      const {element} = frame;
      if (element.classList.toggle('hidden', share * pixels < NARROWEST_SHOWN_PX)) continue;
      element.classList.toggle('narrow', share * pixels < NARROWEST_LABELLED_PX);
      element.classList.toggle('caller', isCaller);
      element.setAttribute('x', `${isCaller ? 0 : 100 * (frame.start - focus.start) / focus.cost}%`);
      element.setAttribute('width', `${100 * share}%`);
    }
  }

  // Names are full of what a regular expression takes for syntax, so one has to be asked for.
  function matcher(query) {
    const [, pattern, flags] = query.match(/^\/(.+)\/(i?)$/) || [];
    if (!pattern) return (name) => name.toLowerCase().includes(query.toLowerCase());
    const expression = new RegExp(pattern, flags);
    return (name) => expression.test(name);
  }

  function search() {
    let matches = () => false, problem = '';
    try {
      if (input.value) matches = matcher(input.value);
    } catch {
      problem = 'Not a regular expression';
    }
    // A match inside another adds nothing.
    let covered = 0, end = 0;
    for (const frame of leftToRight) {
      const isMatch = frame !== root && matches(frame.name);
      frame.element.classList.toggle('match', isMatch);
      if (isMatch && frame.start >= end) {
        covered += frame.cost;
        end = frame.start + frame.cost;
      }
    }
    byId('matched').textContent =
        problem || (input.value && `${(100 * covered / root.cost).toFixed(1)}% matched`);
  }

  const frameOf = (event) => frames.get(event.target.parentNode);
  const describe = (frame) => byId('details').textContent =
      frame ? frame.element.firstChild.textContent.replace('\n', ':  ') : HINT;

  area.addEventListener('click', (event) => zoom(frameOf(event) || focus));
  area.addEventListener('mouseover', (event) => describe(frameOf(event)));
  area.addEventListener('mouseout', () => describe());
  input.addEventListener('input', search);
  addEventListener('resize', () => zoom(focus));
  addEventListener('scroll', () => byId('header').setAttribute('transform', `translate(0 ${scrollY})`));
  addEventListener('keydown', (event) => {
    const isFind = event.key === 'f' && (event.ctrlKey || event.metaKey);
    if (event.key === 'Escape') {
      input.value = '';
      input.blur();
      search();
      zoom(root);
    } else if (event.target !== input && (isFind || event.key === '/')) {
      event.preventDefault();
      input.focus();
    }
  });
  byId('controls').classList.remove('hidden');
  describe();
  zoom(root);
})();
