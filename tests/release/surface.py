"""List the public surface of the damagemap that is on the path: one line for each promise."""

import dataclasses
import inspect

import typer
from fastapi import FastAPI

import damagemap
from ui.cli import app
from ui.viewer.routes import router


def _arguments(name, function):
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        place = f"at {position}" if argument.kind is argument.POSITIONAL_OR_KEYWORD else "by name"
        need = "required" if argument.default is argument.empty else "optional"
        yield f"argument {name}({argument.name}) {place}, {need}"


def _python():
    for name in damagemap.__all__:
        value = getattr(damagemap, name)
        yield f"name {name}"
        if hasattr(value, "model_fields"):
            for key, field in value.model_fields.items():
                yield f"key {name}.{key}, {'required' if field.is_required() else 'optional'}"
        elif dataclasses.is_dataclass(value):
            yield from _arguments(name, value)
            yield from (f"member {name}.{m}" for m in vars(value) if not m.startswith("_"))
        elif inspect.isfunction(value) or name == "InputError":
            yield from _arguments(name, value)


def _command_line():
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            need = "required" if option.required else "optional"
            yield from (f"flag {name} {f}, {need}" for f in (*option.opts, *option.secondary_opts))
            if option.envvar:
                yield f"environment {name} {option.envvar}"


def _routes():
    server = FastAPI()
    server.include_router(router)
    described = server.openapi()
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            name = f"{method.upper()} {path}"
            yield f"route {name}"
            fields = {each["name"]: each["required"] for each in route.get("parameters", [])}
            if body := route.get("requestBody"):
                schema = body["content"]["application/json"]["schema"]
                schema = described["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
                fields |= {key: key in schema.get("required", []) for key in schema["properties"]}
            for key, required in fields.items():
                yield f"field {name} {key}, {'required' if required else 'optional'}"


def public_surface():
    return sorted({*_python(), *_command_line(), *_routes()})


if __name__ == "__main__":
    print("\n".join(public_surface()))
