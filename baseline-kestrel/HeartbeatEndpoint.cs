using System.Diagnostics;
using System.Net;
using System.Text;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Primitives;
using TcpKv.AspNetCore.KestrelAsModel;
using TcpKv.Engine;
using TcpKv.Services.Heartbeat;
using TcpKv.Services.Hosting;
using TcpKv.Services.Options;

namespace TcpKv.KestrelBaseline;

/// <summary>Heartbeats as a .NET team would take them: one ASP.NET Core endpoint on Kestrel's own HTTP stack.</summary>
internal sealed class HeartbeatEndpoint(DeviceTable devices, HeartbeatMetrics metrics, bool keepAlive, BearerToken? token)
{
    public static void Add(ServerSetup setup)
    {
        ServerOptions options = setup.Options;
        if (setup.TakePort(HeartbeatService.Name) is not { } port)
            return;

        var drain = TimeSpan.FromSeconds(options.Engine.DrainTimeoutSeconds);
        setup.AddHttpPort(new HttpPortSetup(
            HeartbeatService.Name,
            port.Address,
            drain,
            (builder, server) => Configure(builder.WebHost, server, port, options),
            (app, server) => Map(app, server, options)));
    }

    private static Func<IReadOnlyList<EndPoint>> Configure(IWebHostBuilder host, IServiceProvider server, ServicePort port, ServerOptions options)
    {
        // The engine binds the port and guards its edge, but makes no handler for it.
        var engine = server.GetRequiredService<TcpServer>();
        var listener = new Listener(engine.Context, engine.Edge, port.Address, () => throw new UnreachableException(), port.Options);
        listener.Bind();
        listener.WatchTlsFiles();

        KestrelPorts.Add(host, engine.Context, listener.Sockets, serve: null);
        host.ConfigureKestrel(kestrel =>
        {
            kestrel.AddServerHeader = false;
            kestrel.Limits.MaxRequestBodySize = RequestHead.MaxBodyBytes;
            kestrel.Limits.MaxRequestHeadersTotalSize = options.MaxRequestSizeInByte;
        });
        return () => listener.EndPoints;
    }

    private static void Map(WebApplication app, IServiceProvider server, ServerOptions options)
    {
        var endpoint = new HeartbeatEndpoint(
            server.GetRequiredService<DeviceTable>(),
            server.GetRequiredService<HeartbeatMetrics>(),
            options.HeartbeatKeepAlive,
            options.Security.HeartbeatToken);
        app.MapMethods("/{**target}", [HttpMethods.Put, HttpMethods.Post], endpoint.AnswerAsync);
    }

    private Task AnswerAsync(HttpContext context)
    {
        HttpResponse response = context.Response;
        IHeaderDictionary headers = context.Request.Headers;
        Refusal? refusal = token is null || token.Accepts(headers.Authorization) ? Record(headers["Device-Id"]) : Refusal.Unauthorized;
        if (refusal is not null || !keepAlive)
            response.Headers.Connection = "close";
        if (refusal is null)
        {
            response.StatusCode = StatusCodes.Status204NoContent;
            return Task.CompletedTask;
        }

        metrics.CountRefusal(refusal);
        if (refusal == Refusal.Unauthorized)
            response.Headers.WWWAuthenticate = "Bearer";
        response.StatusCode = (int)refusal.Status;
        response.ContentType = Refusal.ContentType;
        response.ContentLength = refusal.Body.Length;
        return response.Body.WriteAsync(refusal.Body).AsTask();
    }

    private Refusal? Record(StringValues values)
    {
        if (values.Count == 0)
            return Refusal.MissingId;
        foreach (string? value in values)
        {
            if (value != values[0])
                return Refusal.ConflictingIds;
        }

        Span<byte> id = stackalloc byte[DeviceTable.MaxIdBytes];
        if (!Encoding.UTF8.TryGetBytes(values[0], id, out int length) || !DeviceTable.IsValidId(id[..length]))
            return Refusal.InvalidId;
        return devices.TryRecord(id[..length]) ? null : Refusal.TooManyDevices;
    }
}
