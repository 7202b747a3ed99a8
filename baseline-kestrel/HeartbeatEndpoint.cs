using System.Text;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Primitives;
using TcpKv.Services.Heartbeat;
using TcpKv.Services.Hosting;
using TcpKv.Services.Options;

namespace TcpKv.KestrelBaseline;

/// <summary>Heartbeats as a .NET team would take them: one ASP.NET Core endpoint on Kestrel's own HTTP stack.</summary>
internal sealed class HeartbeatEndpoint(DeviceTable devices, HeartbeatMetrics metrics, bool keepAlive)
{
    public static void Add(ServerSetup setup)
    {
        ServerOptions options = setup.Options;
        if (options.HeartbeatPort is not { } port)
            return;

        setup.AddHttpPort(HeartbeatService.Name, port, (builder, _) => Configure(builder.WebHost, options), (app, server) =>
        {
            var endpoint = new HeartbeatEndpoint(
                server.GetRequiredService<DeviceTable>(), server.GetRequiredService<HeartbeatMetrics>(), options.HeartbeatKeepAlive);
            app.MapMethods("/{**target}", [HttpMethods.Put, HttpMethods.Post], endpoint.AnswerAsync);
        });
    }

    private static void Configure(IWebHostBuilder host, ServerOptions options)
    {
        host.ConfigureKestrel(kestrel =>
        {
            kestrel.AddServerHeader = false;
            kestrel.Limits.MaxRequestBodySize = RequestHead.MaxBodyBytes;
            kestrel.Limits.MaxRequestHeadersTotalSize = options.MaxRequestSizeInByte;
        });
        host.UseSockets(sockets =>
        {
            sockets.Backlog = options.Engine.Backlog;
            sockets.UnsafePreferInlineScheduling = options.Engine.InlineCompletions;
            sockets.WaitForDataBeforeAllocatingBuffer = !options.Engine.InlineCompletions;
        });
    }

    private Task AnswerAsync(HttpContext context)
    {
        HttpResponse response = context.Response;
        Refusal? refusal = Record(context.Request.Headers["Device-Id"]);
        if (refusal is not null || !keepAlive)
            response.Headers.Connection = "close";
        if (refusal is null)
        {
            response.StatusCode = StatusCodes.Status204NoContent;
            return Task.CompletedTask;
        }

        metrics.CountRefusal(refusal);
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
