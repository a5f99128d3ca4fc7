/** `/docs`: Swagger UI, from our own files. */

import "@fontsource-variable/inter/wght.css";
import "swagger-ui-dist/swagger-ui.css";
import "./legible.css";
import SwaggerUI from "swagger-ui-dist/swagger-ui-es-bundle.js";
import { onSessionEnd } from "../api/session";
import { wantedTheme } from "../appearance";

document.documentElement.classList.toggle("dark-mode", wantedTheme() === "dark");

onSessionEnd(() => location.reload()); // It may hold a key, from its Authorize button.

type Schema = { default?: unknown; examples?: unknown[] };
type BodyProps = { contentType?: string; fn: object };
type System = { React: { createElement(component: unknown, props: object): unknown } };

/** Left to itself, Swagger UI fills a form with values such as "string", and sends empty fields. */
const plainForms = {
  components: { ParameterIncludeEmpty: () => null },
  wrapComponents: {
    RequestBody: (original: unknown, system: System) => (props: BodyProps) => {
      const isForm = props.contentType?.startsWith("multipart/");
      const fn = isForm ? { ...props.fn, getSampleSchema: statedValue } : props.fn;
      return system.React.createElement(original, { ...props, fn });
    },
  },
};

function statedValue(field: { toJS(): Schema }) {
  const schema = field.toJS();
  return schema.default ?? schema.examples?.[0] ?? "";
}

SwaggerUI({
  url: "/openapi.json",
  dom_id: "#app",
  plugins: [plainForms],
  validatorUrl: null, // By default it sends the schema's address to another host.
  syntaxHighlight: { theme: "tomorrow-night" },
});

// Swagger UI leaves its fields without names, and its examples out of the keyboard's reach.
new MutationObserver(() => {
  for (const field of document.querySelectorAll("tr :is(select, input):not([aria-label])")) {
    const { paramName, propertyName } = field.closest("tr")?.dataset ?? {};
    field.ariaLabel = paramName ?? propertyName ?? "Example";
  }
  for (const field of document.querySelectorAll(":is(select, textarea):not([aria-label])")) {
    field.ariaLabel = field.matches("select") ? "Example" : "Request body";
  }
  for (const example of document.querySelectorAll<HTMLElement>("pre.microlight")) {
    example.tabIndex = 0;
  }
}).observe(document.body, { childList: true, subtree: true });
