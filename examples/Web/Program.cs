// An ordinary ASP.NET Core app, in which one line is TcpKv's. Meters report over TCP, and HTTP shows their last readings:
//   printf 'kitchen 21.5\n' | nc -N 127.0.0.1 7200
//   curl 127.0.0.1:7280/meters/kitchen
using System.Net;
using Microsoft.AspNetCore.Connections;

var builder = WebApplication.CreateSlimBuilder(args);
builder.WebHost.UseTcpKv();

builder.Logging.AddFilter("Microsoft.AspNetCore", LogLevel.Warning);
builder.Services.AddSingleton<Readings>();
builder.WebHost.ConfigureKestrel(kestrel =>
{
    // Naming one port opens that one alone, so that several copies can be measured side by side.
    int? meterPort = builder.Configuration.GetValue<int?>("Port");
    int? httpPort = builder.Configuration.GetValue<int?>("HttpPort");
    if (meterPort is null && httpPort is null) (meterPort, httpPort) = (7200, 7280);

    if (meterPort is { } meters) kestrel.Listen(IPAddress.Loopback, meters, port => port.UseConnectionHandler<MeterHandler>());
    if (httpPort is { } http) kestrel.Listen(IPAddress.Loopback, http);
});

var app = builder.Build();
app.MapGet("/", (Readings readings) => $"{readings.Count} meters\n");
app.MapGet("/meters/{name}", (string name, Readings readings) =>
    readings.Find(name) is { } value ? Results.Text(FormattableString.Invariant($"{value}\n")) : Results.NotFound());
app.Run();
