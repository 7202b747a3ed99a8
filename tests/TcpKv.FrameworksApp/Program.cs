using System.Net;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using TcpKv.FrameworksApp;

if (args is ["call", string grpcUrl, string hubUrl])
    return await Clients.CallAsync(grpcUrl, hubUrl);

var builder = WebApplication.CreateSlimBuilder(args);
int port = builder.Configuration.GetValue<int>("Port"), grpcPort = builder.Configuration.GetValue<int>("GrpcPort");
builder.Logging.SetMinimumLevel(LogLevel.Warning);

// Each framework slows the start, so a test gets only those that it asks for.
bool hasRpc = grpcPort > 0, hasProxy = builder.Configuration.GetValue<bool>("Proxy");
if (hasRpc)
{
    builder.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, grpcPort, listen => listen.Protocols = HttpProtocols.Http2));
    builder.Services.AddSignalR().Services.AddGrpc();
}
if (hasProxy)
    builder.Services.AddHttpForwarder();

// The tool waits for this port, so it is bound last.
builder.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, port));

var app = builder.Build();
if (hasRpc)
{
    app.MapGrpcService<EchoService>();
    app.MapHub<EchoHub>("/hub");
}
if (hasProxy)
    app.MapForwarder("/proxy", $"http://127.0.0.1:{port}", "/origin");
app.MapGet("/origin", () => "from the origin");
Workloads.AddTo(app);
await app.RunAsync();
return 0;
