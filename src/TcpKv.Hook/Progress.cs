namespace TcpKv.Hook;

/// <summary>Tells the tool how far the hook got, so that it can say why an app can't be compared.</summary>
internal static class Progress
{
    public static void Mark(string step)
    {
        try
        {
            if (Environment.GetEnvironmentVariable(HookContract.FolderVariable) is { } folder)
                File.OpenHandle(Path.Combine(folder, step), FileMode.OpenOrCreate, FileAccess.Write, FileShare.ReadWrite).Dispose();
        }
        catch (IOException)
        {
            // The tool has ended, and taken its folder with it.
        }
    }
}
