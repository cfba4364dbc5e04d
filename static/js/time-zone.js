// Offers the browser's time zone in each field marked data-local-zone, so that times are local from the first page.

const localZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

for (const field of document.querySelectorAll("[data-local-zone]")) {
  if (!field.options || [...field.options].some((option) => option.value === localZone)) field.value = localZone;
}
