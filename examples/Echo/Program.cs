// One echo of lines, written as each kind of handler, for `tcpkv compare --App` with script.json.
// --Kind is Sync, Async, Yielding, Kestrel or KestrelYielding.
using System.Net;
using Echo;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

IConfiguration settings = new ConfigurationBuilder().AddCommandLine(args).Build();
int port = settings.GetValue("Port", 7400);
Kind kind = settings.GetValue("Kind", Kind.Async);

if (kind is Kind.Kestrel or Kind.KestrelYielding)
{
    WebApplicationBuilder web = WebApplication.CreateSlimBuilder(args);
    web.WebHost.UseTcpKv();
    web.Logging.AddFilter("Microsoft.AspNetCore", LogLevel.Warning);
    var handler = new KestrelEcho(yields: kind == Kind.KestrelYielding);
    web.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, port, listen => listen.Run(handler.OnConnectedAsync)));
    web.Build().Run();
    return;
}

HostApplicationBuilder builder = Host.CreateApplicationBuilder(args);
builder.Services.AddTcpServer().AddKestrelModel().Listen(
    port, _ => kind == Kind.Sync ? new SyncEcho() : new AsyncEcho(yields: kind == Kind.Yielding), new() { Name = "Echo" });
builder.Build().Run();

internal enum Kind
{
    Sync,
    Async,
    Yielding,
    Kestrel,
    KestrelYielding,
}
