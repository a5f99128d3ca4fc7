/** `/docs`: Swagger UI, from our own files. */

import "swagger-ui-dist/swagger-ui.css";
import "./legible.css";
import SwaggerUI from "swagger-ui-dist/swagger-ui-es-bundle.js";

SwaggerUI({
  url: "/openapi.json",
  dom_id: "#app",
  deepLinking: true,
  validatorUrl: null, // By default it sends the schema's address to another host.
});
