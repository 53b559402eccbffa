"""Django's admin with REST framework's tokens, in one file. Arguments: the database's path, and the people as JSON."""

import json
import secrets
import sys
from datetime import UTC, datetime
from wsgiref.simple_server import make_server

import django
from django.conf import settings

CONTRIB = "django.contrib."
PROCESSORS = [f"{CONTRIB}auth.context_processors.auth", f"{CONTRIB}messages.context_processors.messages"]
settings.configure(
    SECRET_KEY=secrets.token_hex(),
    ALLOWED_HOSTS=["*"],
    USE_TZ=True,
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    MEDIA_URL="/media/",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[1]}},
    INSTALLED_APPS=[
        *(CONTRIB + name for name in ("admin", "auth", "contenttypes", "sessions", "messages")),
        "rest_framework.authtoken",
    ],
    MIDDLEWARE=[
        f"{CONTRIB}sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        f"{CONTRIB}auth.middleware.AuthenticationMiddleware",
        f"{CONTRIB}messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {"context_processors": ["django.template.context_processors.request", *PROCESSORS]},
        }
    ],
)
django.setup()
urlpatterns = []


def main():
    from django.contrib import admin
    from django.contrib.auth.hashers import make_password
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application
    from django.db import connection, models
    from django.urls import path
    from rest_framework.authtoken.models import Token

    class Customer(models.Model):
        name = models.CharField(max_length=99)
        owner = models.ForeignKey(User, models.CASCADE)
        scan = models.FileField()

        class Meta:
            app_label = "auth"

        def __str__(self):
            return self.name

    call_command("migrate", verbosity=0)
    with connection.schema_editor() as editor:
        editor.create_model(Customer)
    admin.site.register(Customer, list_display=["name", "owner", "scan"], list_filter=["owner"], search_fields=["name"])
    for person in json.loads(sys.argv[2]):
        key = person.pop("token")
        user = User.objects.create_superuser(**person, date_joined=datetime(2020, 1, 1, tzinfo=UTC))
        user.password = make_password(person["password"], salt=key)  # as in two copies of one database
        user.save()
        Token.objects.create(user=user, key=key)
        Token.objects.update(created=user.date_joined)
        Customer.objects.create(
            name=user.get_full_name(), owner=user, scan=f"scans/{user.first_name}_{user.last_name}.pdf"
        )
    urlpatterns.append(path("admin/", admin.site.urls))
    server = make_server("127.0.0.1", 0, get_wsgi_application())
    print(server.server_port, flush=True)
    server.serve_forever()


main()
