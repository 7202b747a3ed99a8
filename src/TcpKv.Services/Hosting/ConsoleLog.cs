using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Logging.Console;
using TcpKv.Services.Options;

namespace TcpKv.Services.Hosting;

/// <summary>The log on standard output, with a line for each message.</summary>
internal static class ConsoleLog
{
    private const string Timestamp = "yyyy-MM-dd'T'HH:mm:ss.fff'Z'";

    public static void Add(ILoggingBuilder logging, LogFormat format)
    {
        // A pipe that nobody reads must not block the loop that logs to it.
        logging.AddConsole(console => console.QueueFullMode = ConsoleLoggerQueueFullMode.DropWrite);
        if (format == LogFormat.Json)
        {
            logging.AddJsonConsole(json =>
            {
                json.UseUtcTimestamp = true;
                json.TimestampFormat = Timestamp;
            });
        }
        else if (Systemd.LogsToJournal)
        {
            // The journal adds the time, and reads each line's level from its prefix.
            logging.AddSystemdConsole();
        }
        else
        {
            logging.AddSimpleConsole(text =>
            {
                text.SingleLine = true;
                text.UseUtcTimestamp = true;
                text.TimestampFormat = Timestamp + " ";
            });
        }
    }
}
