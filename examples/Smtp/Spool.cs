namespace Smtp;

/// <summary>A folder of messages, in which a file gets its final name only once it is whole and on disk.</summary>
internal sealed class Spool(string folder, long maxMessageBytes)
{
    private const int BufferBytes = 64 * 1024;

    private readonly string _folder = Directory.CreateDirectory(folder).FullName;

    public long MaxMessageBytes => maxMessageBytes;

    /// <summary>Saves what <paramref name="write"/> writes, or nothing if it throws. Returns the message's id.</summary>
    public async Task<string> SaveAsync(Func<Stream, Task> write)
    {
        string id = Guid.CreateVersion7().ToString("N");
        string partial = Path.Combine(_folder, id + ".part");
        try
        {
            await using (var file = new FileStream(partial, FileMode.CreateNew, FileAccess.Write, FileShare.None, BufferBytes, useAsync: true))
            {
                await write(file);
                await Task.Run(() => file.Flush(flushToDisk: true));
            }
            await Task.Run(() => File.Move(partial, Path.Combine(_folder, id + ".eml")));
            return id;
        }
        catch
        {
            await Task.Run(() => File.Delete(partial));
            throw;
        }
    }
}
