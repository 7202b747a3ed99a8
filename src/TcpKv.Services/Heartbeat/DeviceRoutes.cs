using System.Globalization;
using System.Text;
using System.Text.Json;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Routing;

namespace TcpKv.Services.Heartbeat;

/// <summary>The admin port's <c>/devices</c> routes.</summary>
internal sealed class DeviceRoutes(DeviceTable devices)
{
    private const string Prefix = "/devices/";
    private const int DefaultLimit = 1000;
    private const int MaxLimit = 10_000;

    private static readonly IResult UnknownDevice = Problem(StatusCodes.Status404NotFound, "No device has this id.");

    public void Map(IEndpointRouteBuilder routes)
    {
        // Before routing, Kestrel resolves the id ".." as a step up, which leads to the root.
        foreach (string pattern in (string[])[Prefix + "{**id}", "/"])
        {
            routes.MapGet(pattern, async context => await (await GetAsync(context)).ExecuteAsync(context));
            routes.MapDelete(pattern, context => Delete(context).ExecuteAsync(context));
        }
    }

    // Routing's own value can't tell "a%2Fb" from "a%252Fb", so the id is taken from the target as it was sent.
    private static byte[] IdOf(HttpContext context)
    {
        ReadOnlySpan<char> path = context.Features.GetRequiredFeature<IHttpRequestFeature>().RawTarget.Split('?', 2)[0];
        int prefix = path.IndexOf(Prefix, StringComparison.OrdinalIgnoreCase);
        return prefix < 0 ? [] : Encoding.UTF8.GetBytes(Uri.UnescapeDataString(path[(prefix + Prefix.Length)..]));
    }

    private static IResult Problem(int status, string cause) => Results.Text($"{cause}\n", Refusal.ContentType, statusCode: status);

    // The default encoder escapes quotes and angle brackets, so an id stays text even if this lands in a page.
    private static IResult Json<T>(T value) => Results.Json(value, JsonSerializerOptions.Web);

    private async Task<IResult> GetAsync(HttpContext context)
    {
        if (IdOf(context) is [_, ..] id)
            return devices.Find(id) is { } device ? Json(device) : UnknownDevice;

        return context.Request.Path == "/" ? Results.NotFound() : await ListAsync(context.Request.Query, context.RequestAborted);
    }

    private IResult Delete(HttpContext context) => devices.Forget(IdOf(context)) ? Results.NoContent() : UnknownDevice;

    private async Task<IResult> ListAsync(IQueryCollection query, CancellationToken cancellationToken)
    {
        string? status = ((string?)query["status"])?.ToLowerInvariant();
        int limit = DefaultLimit;
        ulong start = 0;
        if (status is not (null or "online" or "offline"))
            return Problem(StatusCodes.Status400BadRequest, "status must be online or offline.");
        if (query.TryGetValue("limit", out var limitText) && !(int.TryParse(limitText, CultureInfo.InvariantCulture, out limit) && limit is > 0 and <= MaxLimit))
            return Problem(StatusCodes.Status400BadRequest, $"limit must be a whole number from 1 to {MaxLimit}.");
        if (query.TryGetValue("cursor", out var cursor) && !ulong.TryParse(cursor, NumberStyles.AllowHexSpecifier, CultureInfo.InvariantCulture, out start))
            return Problem(StatusCodes.Status400BadRequest, "cursor must be the value of \"next\" from the page before.");

        DevicePage page = await devices.ListAsync(status is null ? null : status == "online", start, limit, cancellationToken);

        // As a string, since JavaScript's numbers have only 53 bits.
        return Json(new { page.Devices, Next = page.Next?.ToString("x16", CultureInfo.InvariantCulture) });
    }
}
